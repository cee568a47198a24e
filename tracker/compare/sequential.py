"""Measures two revisions in turns on one device, and spends processes where there is doubt."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from tracker.cluster.remote_device import RemoteDevice
from tracker.compare.samples import is_screened, samples_of
from tracker.compare.stats.verdicts import Family, wants_more
from tracker.config import Config
from tracker.model.facts import Attempt, Outcome
from tracker.model.outputs import OutputsCompared
from tracker.model.work import Case, WorkItem
from tracker.project.results import Result
from tracker.project.revision import Revision

# Of the threshold. An edit that leaves the GPU code alone is on the host, which a screen times coarsely.
_EDITED_HOST_SUSPECT = 0.3


@dataclass
class CaseSide:
    """One side of one case. It keeps its own attempts, because a commit may be compared with itself."""

    revision: Revision
    case: Case
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def passes(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.outcome is Outcome.PASSED]

    @property
    def full_passes(self) -> int:
        return sum(not is_screened(attempt) for attempt in self.passes)

    @property
    def has_failed(self) -> bool:
        return any(attempt.outcome.is_failure for attempt in self.attempts)

    def result(self, target: str) -> Result:
        revision, case = self.revision, self.case
        return Result(case.name, case.suite, target, revision.commit, revision.snapshot, self.attempts)


@dataclass
class CasePair:
    """An added case has no base, and a removed one no head."""

    base: CaseSide | None
    head: CaseSide | None
    settled: bool = False
    device: RemoteDevice | None = None  # where it was last measured
    is_untouched: bool = False  # as its own footprints showed, so it is not judged
    has_edited_function: bool = False  # one that it runs, on the host or on the device
    outputs: OutputsCompared | None = None  # once both sides have been examined
    afresh: Sequence[CaseSide] = ()  # both sides again, where they were compiled a second time

    @property
    def sides(self) -> list[CaseSide]:
        return [side for side in (self.base, self.head) if side]

    @property
    def is_comparable(self) -> bool:
        return bool(self.base and self.head and self.base.passes and self.head.passes)

    @property
    def case(self) -> Case:
        return self.sides[-1].case


def measure(
    device: RemoteDevice,
    wanted: Iterable[tuple[CaseSide, int]],
    *,
    fresh: bool = False,
    screen: bool = False,
    examine: Sequence[CasePair] = (),
) -> None:
    """Gives each side so many more processes. Meanwhile the pairs to `examine` compare their outputs."""
    asked = [(side, count) for side, count in wanted if count > 0]
    if not (asked or examine):
        return

    def note_examined(place: int, found: OutputsCompared) -> None:
        examine[place].outputs = found

    items = [WorkItem(side.revision, side.case, count) for side, count in asked]
    pairs = [[(side.revision, side.case) for side in pair.sides] for pair in examine]
    measured = device.measure(items, fresh=fresh, screen=screen, examine=pairs, on_examined=note_examined)
    for (side, _), attempts in zip(asked, measured, strict=True):
        side.attempts += attempts


def measure_in_looks(
    device: RemoteDevice,
    pairs: Sequence[CasePair],
    looks: Sequence[int],
    in_doubt: Callable[[CasePair], bool],
    *,
    screen: bool = False,
    looks_worse: Callable[[CasePair], bool] | None = None,
    unexamined: Callable[[], Sequence[CasePair]] = tuple,
) -> None:
    """Brings every pair that is still in doubt up to each look's size in turn.

    With `screen`, a pair whose sides run the same GPU code gets one brief attempt a side first. With
    `looks_worse`, every pair gets one attempt a side, and only those that it picks get more. The outputs
    of the `unexamined` are compared beside a look, since new processes take seconds to start.
    """
    for pair in pairs:
        failed = any(side.result(device.target).blocks for side in pair.sides)
        if (failed or not pair.settled) and pair.device is not device:
            pair.device, pair.settled = device, False
            # What one device measured cannot be continued on another; its failures still count.
            for side in pair.sides:
                side.attempts = [attempt for attempt in side.attempts if attempt.outcome.is_failure]
        for side in pair.sides:
            side.attempts += device.take_first_attempts(side.revision, side.case)
    if screen:
        _screen(device, [pair for pair in pairs if not pair.settled], looks[0], in_doubt)
    if looks_worse:
        _glance(device, [pair for pair in pairs if not pair.settled], looks_worse)

    def end_look(pair: CasePair, sizes: deque[int]) -> None:
        sizes.popleft()
        pair.settled = not (sizes and pair.is_comparable and in_doubt(pair))

    pending = [(pair, deque(looks)) for pair in pairs if not pair.settled]
    for pair, sizes in pending:
        if all(side.full_passes >= looks[0] for side in pair.sides):
            end_look(pair, sizes)
    # No pair waits for another's look, since each request costs a script a whole pass.
    while pending := [(pair, sizes) for pair, sizes in pending if not pair.settled]:
        wanted = [(side, sizes[0] - side.full_passes) for pair, sizes in pending for side in pair.sides]
        # The first look's processes may differ by chance in a way that lasts, so new ones do the confirming.
        is_confirming = any(sizes[0] in looks[1:2] for _, sizes in pending)
        measure(device, wanted, fresh=is_confirming, examine=unexamined())
        for pair, sizes in pending:
            end_look(pair, sizes)
    measure(device, [], examine=unexamined())


def _screen(
    device: RemoteDevice, pairs: Sequence[CasePair], size: int, in_doubt: Callable[[CasePair], bool]
) -> None:
    """A suite's case with other GPU code gets `size` processes at once. A script's has had its first pass."""
    wanted = []
    for pair in pairs:
        if not pair.case.call:
            wanted += [(side, size - side.full_passes) for side in pair.sides]
        elif len(pair.sides) == 2 and not all(side.attempts for side in pair.sides):
            wanted += [(side, 1) for side in pair.sides]
    measure(device, wanted, screen=True)
    for pair in pairs:
        if not pair.case.call:
            pair.settled = not (pair.is_comparable and in_doubt(pair))
        elif pair.is_comparable and not any(side.full_passes or side.has_failed for side in pair.sides):
            pair.settled = not in_doubt(pair)


def _glance(device: RemoteDevice, pairs: Sequence[CasePair], looks_worse: Callable[[CasePair], bool]) -> None:
    measure(device, [(side, 1) for pair in pairs for side in pair.sides if not side.attempts])
    for pair in pairs:
        pair.settled = pair.is_comparable and not looks_worse(pair)


def is_worse_so_far(pair: CasePair, target: str, config: Config) -> bool:
    """By half the threshold, in a metric that blocks."""
    assert pair.base and pair.head
    all_samples = samples_of(pair.base.attempts, pair.head.attempts, target, config).values()
    return any(samples.gates and samples.worsening > samples.threshold / 2 for samples in all_samples)


def undecided(
    pair: CasePair, target: str, config: Config, looks: Sequence[int], cases: int, same: int
) -> bool:
    """Whether more processes could change a verdict of this pair. Of the `cases`, `same` have one code."""
    assert pair.base and pair.head
    by_quantity = samples_of(pair.base.attempts, pair.head.attempts, target, config)
    all_samples = by_quantity.values()
    metrics = Counter(samples.family for samples in all_samples)
    sizes = {family: cases * count for family, count in metrics.items()}
    sizes[Family.MAIN] = max(1, cases - same) * metrics[Family.MAIN]
    is_brief = not (pair.base.full_passes and pair.head.full_passes)
    if is_brief and not all(samples.screened for samples in all_samples):
        return True  # the fingerprints turned out not to cover the whole call
    for quantity, samples in by_quantity.items():
        is_edited_host = pair.has_edited_function and quantity.metric == "wall_time" and samples.gates
        if is_brief and is_edited_host and samples.worsening > _EDITED_HOST_SUSPECT * samples.threshold:
            return True
    return any(wants_more(samples, looks, sizes[samples.family]) for samples in all_samples)
