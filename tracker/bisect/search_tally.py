"""Counts the commits that a search has ruled out."""

import math
from collections.abc import Sequence

from tracker.bisect.search import Standing
from tracker.output.tally import Tally


class SearchTally(Tally):
    """Its work is in halvings, since a step takes as long whether it rules out one commit or a hundred."""

    def __init__(self, groups: Sequence[int]) -> None:
        self._groups = groups
        self._standing = Standing(0, len(groups) - 1)
        innocent = len(groups) - 2  # all but the good end and the culprit
        super().__init__(innocent, "commits ruled out", work=self._halvings_left(), is_open_ended=True)

    def note(self, standing: Standing) -> None:
        earlier, halvings = self._standing, self._halvings_left()
        self._standing = standing
        if not standing.is_careful:
            self.advance(earlier.suspects - standing.suspects, halvings - self._halvings_left())

    def text(self) -> str:
        if self._standing.is_confirming:
            return "confirming the culprit"
        if self._standing.is_careful:
            return f"not confirmed, so searching {self._standing.suspects:,} commits again"
        return super().text()

    def _halvings_left(self) -> float:
        return math.log2(len(set(self._groups[self._standing.good + 1 : self._standing.bad + 1])))
