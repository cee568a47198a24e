"""One module for each page. Each has `draw(site)`, and takes all its state from the address."""
