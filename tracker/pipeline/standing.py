"""How a target's nodes and cards have behaved in this run, and which are set aside."""

import logging
from collections import Counter

from tracker.errors import InfraError
from tracker.report.text import printable
from tracker.scheduling.nodes import LostError, Node, UnfitError

_log = logging.getLogger(__name__)
_MOST_FAULTS, _MOST_LOSSES = 2, 3  # in a row, with no result between them
_MOST_OVERTURNED = 3


class Standing:
    """A place is a card, or a whole node where the fault came before Ray had given us a card."""

    def __init__(self, target: str) -> None:
        self._target = target
        self.set_aside: dict[str, str] = {}  # places, and why
        self.last_fault = ""
        self.faults_of_node: Counter[str] = Counter()
        self._in_a_row: Counter[str] = Counter()
        self._passes: Counter[str] = Counter()
        self._overturned: Counter[str] = Counter()
        self._said: set[tuple[str, str]] = set()

    def note_fault(self, node: Node, card: str, error: InfraError, *, counts: bool = True) -> None:
        place, self.last_fault = card or node.name, str(error)
        self.faults_of_node[node.id] += 1
        self._in_a_row[place] += counts
        most = _MOST_LOSSES if isinstance(error, LostError) else _MOST_FAULTS
        if isinstance(error, UnfitError) or self._in_a_row[place] >= most:
            self._set_aside(place, str(error))
        elif (place, str(error)) not in self._said:
            self._said.add((place, str(error)))
            _log.warning("%s", printable(f"{self._target}: a job on {place} stopped: {error}."))

    def note_results(self, node: Node, card: str, passes: int) -> None:
        self._in_a_row[card] = self._in_a_row[node.name] = 0
        self._passes[card] += passes

    def note_overturned(self, card: str, cases: int) -> None:
        """These failed on the card, and then passed on another node."""
        self._overturned[card] += cases
        if (count := self._overturned[card]) >= max(_MOST_OVERTURNED, self._passes[card]):
            self._set_aside(card, f"{count} cases failed there and passed on another node")

    def _set_aside(self, place: str, why: str) -> None:
        if place not in self.set_aside:
            self.set_aside[place] = self.last_fault = why
            _log.warning("%s", printable(f"{self._target}: {place} is set aside for this run: {why}."))
