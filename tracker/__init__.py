"""Kernel Tracker's Python API: what a benchmark suite needs, and the results for a notebook."""

from tracker.api import KnownFailure, Workload, benchmark
from tracker.notebook import load_results
from tracker.targets import Target

__all__ = ["KnownFailure", "Target", "Workload", "benchmark", "load_results"]
__version__ = "0.2.0"
