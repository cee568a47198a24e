"""Runs cases on one device of one machine.

`cluster/` reaches a `Device` through `calls.py`. The device keeps checkouts and a pool of worker processes,
which run `harness/`. Its `Runner` has suites' cases compile in parallel and time in turns. `scripts/` does
the same for scripts, whose cases come in an order of their own.
"""
