"""`compare --watch`: judges the working tree again after each save.

`loop.py` starts a `round.py` whenever `saves.py` sees a change. A round is an ordinary comparison, of a copy
of the tree, on a new `Device`. It inherits only Ray, the fork servers, and earlier rounds' footprints.
"""
