"""Kernel Tracker's Python API: what a benchmark suite needs, and nothing else."""

from tracker.api import KnownFailure, Workload, benchmark
from tracker.targets import Target

__all__ = ["KnownFailure", "Target", "Workload", "benchmark"]
__version__ = "0.1.0"
