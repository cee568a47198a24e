"""The statistics that find steps, drifts and breakages, with no I/O. `../index/scan.py` passes many series at
once to `steps.detect`, and `../broken_cases.py` calls `breakages.py`.
"""
