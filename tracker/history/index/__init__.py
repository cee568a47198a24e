"""Condenses the store's attempts into arrays of points, runs `series/detect/` on them, and caches both on
disk, so that `History` reads only the commits that are new.
"""
