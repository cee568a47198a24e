"""Tests the commits of a bisect for a change in what one case computes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tracker.bisect.search import Mark
from tracker.bisect.testers import BisectRange
from tracker.cluster.remote_device import RemoteDevice
from tracker.compare.outputs import finding, unexamined
from tracker.compare.sequential import CasePair, measure
from tracker.model.outputs import Agreement, OutputsCompared


@dataclass
class ResultTester:
    """A commit is bad once its results differ from the good end's."""

    commit_range: BisectRange
    findings: dict[tuple[int, int], OutputsCompared] = field(default_factory=dict)  # by the two positions

    def recall(self) -> Mapping[int, Mark]:
        return {}  # a stored digest cannot tell a close result from a wrong one

    def test(self, position: int, *, careful: bool) -> Mark:
        found = self._compared(0, position)
        if found.agreement is None:
            self.commit_range.obstacles.setdefault(position, found.why)
            return self.commit_range.marked(position, Mark.UNTESTABLE, None)
        mark = Mark.BAD if found.agreement is Agreement.DIFFERS else Mark.GOOD
        return self.commit_range.marked(position, mark, None)

    def confirm(self, good: int, bad: int) -> bool:
        return self._compared(good, bad).agreement is Agreement.DIFFERS

    def _compared(self, base: int, head: int) -> OutputsCompared:
        if (base, head) not in self.findings:
            pair = CasePair(
                self.commit_range.side(base), self.commit_range.side(head), has_edited_function=True
            )
            self.findings[base, head] = self._examined(pair)
        return self.findings[base, head]

    def _examined(self, pair: CasePair) -> OutputsCompared:
        def work(device: RemoteDevice) -> None:
            measure(device, [(side, 1) for side in pair.sides])
            measure(device, [], examine=unexamined([pair]))

        if not (pair.base and pair.head):
            return OutputsCompared(None, "it has no such case")
        self.commit_range.on_device(work)
        for side in pair.sides:
            if not side.passes:
                result = side.result(self.commit_range.target)
                return OutputsCompared(None, f"{result.outcome}: {result.message}")
        return finding(pair)
