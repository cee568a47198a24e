"""Says why a case failed: a new failure, a flake, a broken trunk or a bad node. docs/failures.md has the
rules.

compare/ and bot/ call `classify_results.py`, and `tracker flaky` calls `flaky.py`. Those two, `noisy.py` and
`trunk_evidence.py` read the store, and `report.py` prints. The other modules do no I/O.
series/ says what is a flake and what a breakage.
"""
