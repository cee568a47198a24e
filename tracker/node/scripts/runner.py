"""Turns a request into a pass for each of its scripts, and runs them."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from tracker.model.work import Case, CasePairSpec, CheckoutSpec, FirstPassRequest, MeasureRequest, NodeEvent
from tracker.node.output_exchange import OutputExchange
from tracker.node.scripts.first_pass import FirstPass
from tracker.node.scripts.followers import Followers
from tracker.node.scripts.head_start import HeadStart
from tracker.node.scripts.later_passes import EvidencePass, ExaminingPass, MeasuringPass
from tracker.node.scripts.scheduler import Scheduler
from tracker.node.scripts.script_pass import ScriptPass
from tracker.node.scripts.walkers import Bench, Side
from tracker.node.turns import TurnTaker
from tracker.node.waves import ItemProgress
from tracker.node.worker_pool import WorkerPool


class ScriptRunner:
    """It lasts from one request to the next, as do parked processes and the memory that was just freed."""

    def __init__(
        self,
        pool: WorkerPool,
        side_of: Callable[[CheckoutSpec, str], Side],
        emit: Callable[[NodeEvent], None],
        target: str,
    ) -> None:
        self._side_of = side_of
        self._bench = Bench(pool, TurnTaker(gpu=pool.gpu, stop=pool.stop, emit=emit), emit, target)

    def pass_first(self, request: FirstPassRequest) -> None:
        passes = []
        for file, specs in request.scripts.items():
            sides = {place: self._side_of(spec, file) for place, spec in enumerate(specs) if spec}
            untouched, early_end = request.spared.calls.get(file, ()), request.spared.ends.get(file)
            passes.append(FirstPass(self._bench, sides, request.look, untouched, early_end))
        self._bench.parked.clear()  # other scripts need the room
        self._run([*passes, *self._head_starts(passes, request.processes)])

    def _head_starts(self, leaders: Sequence[FirstPass], first_look: int) -> list[HeadStart]:
        """As many as leave every process a core, in the order of need."""
        bench, starts = self._bench, []
        groups = (
            (first_look - 1, Followers),
            (1, functools.partial(HeadStart, examines=True)),
            (first_look, functools.partial(HeadStart, examines=False)),  # the second look is as large
        )
        crowd = sum(len(leader.sides) for leader in leaders)
        for count, make in groups:
            for leader in leaders:
                crowd += len(leader.sides) * count
                if count and leader.compares and crowd <= min(bench.pool.cores, bench.pool.capacity):
                    starts.append(make(bench, leader, count, crowd))
        return starts

    def measure(self, request: MeasureRequest, exchanges: Sequence[OutputExchange]) -> None:
        """Of its items and pairs, those that are a script's."""
        self._run([*self._measuring_passes(request), *self._examining_passes(request.examine, exchanges)])

    def _measuring_passes(self, request: MeasureRequest) -> list[MeasuringPass]:
        # By file, side and locator. A commit that is compared with itself is two sides.
        wanted: dict[str, dict[tuple[CheckoutSpec, int], dict[str, ItemProgress]]] = defaultdict(dict)
        seen: Counter[tuple[CheckoutSpec, str]] = Counter()
        for index, item in enumerate(request.items):
            if call := item.case.call:
                seen[item.revision, item.case.name] += 1
                side = item.revision, seen[item.revision, item.case.name]
                items = wanted[item.case.file].setdefault(side, {})
                items[call.locator] = ItemProgress(index, item, request.retries)
        passes = []
        for file, sides in wanted.items():
            by_side = {self._side_of(spec, file): items for (spec, _), items in sides.items()}
            passes.append(MeasuringPass(self._bench, by_side, screen=request.screen))
        return passes

    def collect_evidence(
        self, cases: Sequence[tuple[CheckoutSpec, Case]], found: Sequence[dict[str, str]]
    ) -> None:
        """Fills in the texts of those cases that are a script's."""
        wanted: dict[tuple[CheckoutSpec, str], list[tuple[Case, dict[str, str]]]] = defaultdict(list)
        for (spec, case), texts in zip(cases, found, strict=True):
            if case.call:
                wanted[spec, case.file].append((case, texts))
        self._run(EvidencePass(self._bench, self._side_of(*key), some) for key, some in wanted.items())

    def _examining_passes(
        self, pairs: Sequence[CasePairSpec], exchanges: Sequence[OutputExchange]
    ) -> list[ExaminingPass]:
        wanted: dict[tuple[tuple[CheckoutSpec, str], ...], list[tuple[list[Case], OutputExchange]]] = {}
        for pair, exchange in zip(pairs, exchanges, strict=True):
            if all(case.call for _, case in pair):
                scripts = tuple((spec, case.file) for spec, case in pair)
                wanted.setdefault(scripts, []).append(([case for _, case in pair], exchange))
        passes = []
        for scripts, cases in wanted.items():
            passes.append(ExaminingPass(self._bench, [self._side_of(*script) for script in scripts], cases))
        return passes

    def _run(self, passes: Iterable[ScriptPass]) -> None:
        bench, steps = self._bench, [script.steps() for script in passes]
        if not steps:
            return
        bench.pool.retire_all(keeping={walker.process for walker in bench.parked})
        Scheduler(bench.pool, bench.turns, bench.pool.stop, bench.emit).run(steps)
