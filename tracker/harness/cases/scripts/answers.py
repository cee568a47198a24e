"""The times that a script's timers give back.

A script may choose by them, and close candidates win by chance. So every process of a side gets the times
that its first one measured, and the other side gets them too where it runs the same code.
"""

import contextlib
import json
import math
import statistics
from collections.abc import Sequence
from pathlib import Path

from tracker.harness.tuning.kept_choices import keep_first
from tracker.names.digests import digest_of

_ALIKE = 0.2  # with no fingerprint, times this close are taken for those of the same code


class Answers:
    def __init__(self, folder: Path, side: str) -> None:
        """`folder` serves both sides, for one script."""
        self._folder, self._side = folder, side

    def recall(self, call: str) -> list[float] | None:
        with contextlib.suppress(FileNotFoundError):
            return list(json.loads(self._path(call, self._side).read_text()))
        return None

    def settle(self, call: str, times: Sequence[float], fingerprint: str) -> list[float]:
        """Takes this process's times, and returns those that its script gets."""
        first = keep_first(self._path(call, "either side"), json.dumps([fingerprint, times]))
        first_fingerprint, first_times = json.loads(first)
        if fingerprint and first_fingerprint:
            is_same_code = fingerprint == first_fingerprint
        else:
            is_same_code = math.isclose(
                statistics.median(times), statistics.median(first_times), rel_tol=_ALIKE
            )
        chosen = first_times if is_same_code else times
        return list(json.loads(keep_first(self._path(call, self._side), json.dumps(chosen))))

    def _path(self, call: str, side: str) -> Path:
        return self._folder / digest_of((call, side), 32)
