"""Finds changes, incidents and alarms in the trunk's stored results, for cli/, nightly/ and the dashboard.

Read through `History`. It uses index/ to follow the store, and series/ for the statistics. Only
`decisions.py` writes to the store.
"""
