"""A module for each page. `../shell.py` calls its `draw(data)`. A page takes its state from the address, and
its data from `../data.py` and the modules that query it, such as `../flaky_data.py`.
"""
