"""How long each case usually takes on a target, and on which card it usually runs."""

import contextlib
from collections import Counter, defaultdict

from tracker.errors import InfraError
from tracker.model import Attempt, Outcome, Purpose
from tracker.store import Store

_RECENT_COMMITS = 4


class Habits:
    def __init__(self) -> None:
        self.durations: dict[str, float] = {}
        self._visits: dict[str, Counter[str]] = defaultdict(Counter)
        self._recalled = False

    def note(self, attempt: Attempt) -> None:
        if attempt.duration:
            self.durations[attempt.case] = attempt.duration
        if attempt.outcome is Outcome.PASSED and attempt.purpose is Purpose.RUN:
            self._visits[attempt.case][attempt.environment.get("card", "")] += 1

    def recall(self, store: Store, target: str) -> None:
        """Once. With the store away, cases are shared out by their number."""
        if not self._recalled:
            self._recalled = True
            with contextlib.suppress(InfraError):
                plans = store.plans(targets=[target])
                # A bisect's plans are many and narrow, and say nothing of the other cases.
                widest = max((len(plan.cases) for plan in plans[-100:]), default=0)
                commits = [plan.commit for plan in plans if 2 * len(plan.cases) >= widest]
                recent = list(dict.fromkeys(reversed(commits)))[:_RECENT_COMMITS]
                for attempt in store.attempts(commits=recent, targets=[target]):
                    self.note(attempt)

    def cards(self, nodes: set[str]) -> dict[str, str]:
        """Each case's commonest card, if it is on one of these nodes."""
        usual = {case: max(reversed(visits), key=visits.__getitem__) for case, visits in self._visits.items()}
        return {case: card for case, card in usual.items() if card.partition(" GPU ")[0] in nodes}
