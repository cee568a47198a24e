"""Compares two commits, by measuring both through measure/ (`commits.py`) or from the store (`stored.py`).

Both end in `judge.py`, which makes the `Comparison` that bot/, bisect/ and the dashboard use.
"""
