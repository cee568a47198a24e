"""Keeps footprints, and holds changes against them, so that only the cases that they can touch are run."""
