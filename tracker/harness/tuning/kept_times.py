"""The times by which tuners choose. Each is measured once, on a quiet card, and kept on the node.

Tuning is a race between close candidates, so two processes left alone often choose differently, and identical
code then looks changed. Given the same times, any tuner makes the same choice. So a time is kept under a
question that says what was timed, and both sides get it until that changes.
"""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tracker.harness.tuning.kept_choices import keep_first
from tracker.names.digests import digest_of

HoldDevice = Callable[[], contextlib.AbstractContextManager[None]]


class KeptTimes:
    def __init__(self, folder: Path, scope: str, hold_device: HoldDevice) -> None:
        """`scope` is whatever else a time depends on."""
        self._folder, self._scope, self._hold_device = folder, scope, hold_device
        self._open_races = 0
        self._held: contextlib.ExitStack | None = None
        self.were_recalled = False  # so this process has done less than a tuner does

    def begin_race(self) -> None:
        """A device that is taken in a race is held until its end, since each taking waits for the others."""
        self._open_races += 1

    def end_race(self) -> None:
        self._open_races -= 1
        if self._held and not self._open_races:
            held, self._held = self._held, None
            held.close()

    @contextlib.contextmanager
    def race(self) -> Iterator[None]:
        self.begin_race()
        try:
            yield
        finally:
            self.end_race()

    def take_device(self) -> None:
        """Only in a race."""
        if not self._held:
            held = contextlib.ExitStack()
            held.enter_context(self._hold_device())
            self._held = held

    def recall(self, question: str) -> Any:
        """None if nothing is kept."""
        with contextlib.suppress(FileNotFoundError):
            kept = json.loads(self.path(question).read_text())
            self.were_recalled = True
            return kept
        return None

    def keep(self, question: str, times: Any) -> Any:
        """Returns those that stand, on any card of this node."""
        return json.loads(keep_first(self.path(question), json.dumps(times, default=float)))

    def settle(self, question: str | None, measure: Callable[[], Any]) -> Any:
        """Where nothing says what is timed, there is no `question`: it only gets the quiet card."""
        if question and (kept := self.recall(question)) is not None:
            return kept
        with self.race():
            self.take_device()
            if not question:
                return measure()
            if (kept := self.recall(question)) is not None:  # another process measured while this one waited
                return kept
            return self.keep(question, measure())

    def path(self, question: str) -> Path:
        return self._folder / digest_of((self._scope, question), 32)
