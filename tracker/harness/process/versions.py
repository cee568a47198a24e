"""The oldest torch and Triton that the harness works with."""

import re
import sys

OLDEST = {"torch": (2, 6), "triton": (3, 2)}


def too_old() -> str:
    """Says so, if either is. It imports neither, since a checkout may bring its own."""
    for name, oldest in OLDEST.items():
        version = str(getattr(sys.modules.get(name), "__version__", ""))
        if (numbers := re.findall(r"\d+", version)[:2]) and tuple(map(int, numbers)) < oldest:
            needed = ".".join(map(str, oldest))
            return f"{sys.executable} has {name} {version}, and benchmarks need {needed} or newer."
    return ""
