"""Hands batches of cases to a target's devices, and finds another place for what fails."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from tracker.errors import InfraError
from tracker.pipeline.bench import Bench
from tracker.pipeline.fleet import Fleet
from tracker.report.text import printable
from tracker.scheduling.guarded import Interrupted
from tracker.scheduling.jobs import Case
from tracker.scheduling.nodes import Node
from tracker.scheduling.planner import Batch

_log = logging.getLogger(__name__)
_MOST_THREADS = 4096
_MOST_CUTS = 3  # then the case itself is taken to bring its device down
_SURVEY_SECONDS = 1.0
_CHOOSY_SECONDS = 30  # a device waits this long, idle, before it takes what is meant for another

Work = Callable[[Bench, list[Case]], None]


@dataclass(frozen=True, eq=False)
class _Piece:
    cases: list[Case]
    card: str = ""  # where it had best run
    not_on: str = ""  # a node's id
    cuts: int = 0  # how often a device has failed while measuring this very case
    failed_on: str = ""  # the card whose failures this is the last retry of


class Dispatch:
    """Calls `work` for each batch, in a thread for each device."""

    def __init__(self, fleet: Fleet, batches: Sequence[Batch], work: Work, retries: int) -> None:
        self._fleet, self._work, self._retries = fleet, work, retries
        self._waiting = [_Piece(batch.cases, batch.card) for batch in batches]
        self._running: dict[Future[None], tuple[Bench, _Piece]] = {}
        self._nodes: list[Node] = []
        self._idle_since: dict[Bench, float] = {}

    def run(self) -> None:
        """Raises InfraError once the target has no device left."""
        with ThreadPoolExecutor(_MOST_THREADS) as threads:
            try:
                self._serve(threads)
            finally:
                self._fleet.rest()

    def _serve(self, threads: ThreadPoolExecutor) -> None:
        fleet, surveyed = self._fleet, 0.0
        while self._waiting or self._running:
            if fleet.stop.is_set():
                raise Interrupted
            busy = {bench for bench, _ in self._running.values()}
            if time.monotonic() - surveyed > _SURVEY_SECONDS:
                self._nodes = fleet.adjust(len(self._waiting) + len(busy), busy, self._favour)
                surveyed = time.monotonic()
            for bench in fleet.ready(busy):
                if piece := self._take_for(bench):
                    bench.begin_batch(self._retries_for(piece))
                    self._running[threads.submit(self._work, bench, piece.cases)] = bench, piece
            opening = any(not bench.slot.card for bench in fleet.benches)
            if not self._running:
                time.sleep(0.05)
            for done in wait(self._running, 0.05 if opening else 0.5, FIRST_COMPLETED).done:
                self._conclude(done, *self._running.pop(done))
                surveyed = 0.0  # a pull request may be waiting for this device

    def _favour(self, node: Node) -> int:
        """Less than zero by the number of this node's devices that waiting work would like."""
        cards = {piece.card for piece in self._waiting if piece.card.partition(" GPU ")[0] == node.name}
        held = {bench.slot.node.id for bench in self._fleet.benches if self._fleet.is_coming(bench)}
        stranded = any(p.not_on not in ("", node.id) and held <= {p.not_on} for p in self._waiting)
        return -max(len(cards), stranded)

    def _take_for(self, bench: Bench) -> _Piece | None:
        """Its own cases first, then those with no card to wait for, and others' only after a while."""
        slot, fleet = bench.slot, self._fleet
        coming = [other.slot for other in fleet.benches if other is not bench and fleet.is_coming(other)]
        awaited = {other.card or other.node.name for other in coming}
        has_other_node = any(other.node.id != slot.node.id for other in coming)

        def reluctance(piece: _Piece) -> int:
            if piece.not_on == slot.node.id and (has_other_node or self._may_move(piece)):
                return 2
            if piece.card == slot.card:
                return 0
            return 2 if awaited & {piece.card, piece.card.partition(" GPU ")[0]} else 1

        piece = min(self._waiting, key=reluctance, default=None)
        idle = time.monotonic() - self._idle_since.setdefault(bench, time.monotonic())
        if piece is None or (reluctance(piece) == 2 and idle < _CHOOSY_SECONDS):
            return None
        del self._idle_since[bench]
        self._waiting.remove(piece)
        return piece

    def _may_move(self, piece: _Piece) -> bool:
        return bool(piece.failed_on) and any(node.id != piece.not_on for node in self._nodes)

    def _retries_for(self, piece: _Piece) -> int:
        """Where there is another node, a failure's last retry is kept for it."""
        return 0 if piece.failed_on else max(0, self._retries - (len(self._nodes) > 1))

    def _conclude(self, done: Future[None], bench: Bench, piece: _Piece) -> None:
        fleet, slot, log = self._fleet, bench.slot, bench.batch
        error = done.exception()
        if log.passed or log.failed or error is None:
            fleet.standing.note_results(slot.node, slot.card, len(log.passed))
        if isinstance(error, InfraError):
            # The fault may be the case's own, and must not then cost us one node after another.
            fleet.fail(bench, error, counts=not (piece.cuts and log.cut_off))
            self._start_again(piece, log.cut_off, slot.node, error)
        elif error:
            raise error
        elif piece.failed_on:
            fleet.standing.note_overturned(piece.failed_on, len(log.passed - log.failed))
        elif log.retries < self._retries and log.failed:
            cases = [case for case in piece.cases if case.name in log.failed]
            self._waiting.insert(0, _Piece(cases, not_on=slot.node.id, failed_on=slot.card))

    def _start_again(self, piece: _Piece, cut_off: str, node: Node, error: InfraError) -> None:
        piece = replace(piece, card="", not_on=piece.not_on if piece.failed_on else node.id)
        suspects = [case for case in piece.cases if case.name == cut_off]
        if others := [case for case in piece.cases if case.name != cut_off]:
            self._waiting.insert(0, replace(piece, cases=others))
        if not piece.cases:  # a question, not a batch
            self._waiting.insert(0, piece)
        elif suspects and piece.cuts + 1 < _MOST_CUTS:
            self._waiting.append(replace(piece, cases=suspects, cuts=piece.cuts + 1))
        elif suspects:
            words = f"{self._fleet.target}: gave up {cut_off}, which was cut off {_MOST_CUTS} times: {error}."
            _log.warning("%s", printable(words))
