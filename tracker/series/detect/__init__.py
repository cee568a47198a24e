"""Finds steps and drifts. The history passes many series at once to `steps.detect`."""
