"""Counts the cases that are spread over a target's devices, as their attempts come in.

How many attempts a case will take is not known, so cases are counted. One is done once it has had the
attempts that were first asked for it. What a doubt or a retry asks for later is shown beside the count.
"""

import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from tracker.model.work import Case
from tracker.output.tally import Tally
from tracker.units import counted


class CaseTally(Tally):
    """The cases may stand for whole scripts, whose first passes are then the attempts."""

    def __init__(self, cases: Sequence[Case], *, is_open_ended: bool = False) -> None:
        self._are_scripts = any(case.is_whole_script for case in cases)
        self._shares_left = {case.name: 1.0 for case in cases}  # of those that are not done
        self._awaited: Counter[str] = Counter()  # attempts, by case
        self._lock = threading.Lock()
        noun = "scripts" if self._are_scripts else "cases"
        super().__init__(len(self._shares_left), noun, is_open_ended=is_open_ended)

    def expect(self, attempts: Mapping[str, int]) -> None:
        with self._lock:
            self._awaited.update(attempts)

    def note_attempts(self, case: str, count: int = 1) -> None:
        with self._lock:
            awaited = self._awaited.pop(case, 0)
            if count < awaited:
                self._awaited[case] = awaited - count
            if not (count and awaited and case in self._shares_left):
                return
            if count < awaited:
                work = self._shares_left[case] * count / awaited
                self._shares_left[case] -= work
                self.advance(0, work)
            else:
                self.advance(1, self._shares_left.pop(case))

    def stop_expecting(self, cases: Iterable[str]) -> None:
        with self._lock:
            for case in cases:
                del self._awaited[case]

    def finish(self, cases: Iterable[str]) -> None:
        with self._lock:
            for case in cases:
                if case in self._shares_left:
                    self.pass_over(1, self._shares_left.pop(case))

    def seconds_left(self) -> float | None:
        """Scripts run side by side, and the short ones end first, so those say nothing of the others."""
        return None if self._are_scripts else super().seconds_left()

    def text(self) -> str:
        with self._lock:
            again = self._awaited.keys() - self._shares_left.keys()
            attempts = sum(self._awaited[case] for case in again)
        if not again:
            return super().text()
        return f"{super().text()}; {len(again):,} again, with {counted(attempts, 'attempt')} to go"


class BatchTally:
    """One batch's part in a tally. A device makes its requests one after another."""

    def __init__(self, tally: CaseTally | None = None, cases: Collection[Case] = ()) -> None:
        self._tally = tally or CaseTally(())
        self._cases = {case.name for case in cases}
        self.note_attempts = self._tally.note_attempts

    def begin_request(self, attempts: Mapping[str, int]) -> None:
        """The cases that it leaves out needed no more than they had, as from their script's first pass."""
        self._tally.stop_expecting(self._cases)
        self._tally.finish(self._cases - attempts.keys())
        self._tally.expect(attempts)

    def __enter__(self) -> None:
        return

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        """After an error, another device takes the cases up."""
        self._tally.stop_expecting(self._cases)
        if not error:
            self._tally.finish(self._cases)
