"""The command that runs a failed case again, on the same inputs."""

import shlex
from collections.abc import Sequence

from tracker.model.facts import Attempt


def debug_command(failures: Sequence[Attempt]) -> str:
    """Empty unless our harness ran one of the attempts, which then has a seed."""
    attempt = next((attempt for attempt in reversed(failures) if attempt.facts.seed is not None), None)
    if attempt is None:
        return ""
    options = ["--seed", str(attempt.facts.seed), "--target", attempt.target]
    return shlex.join(["tracker", "debug", attempt.case, *options])
