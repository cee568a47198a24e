"""Has both sides of a case examined, and passes the first one's outputs to the second."""

from pathlib import Path

from tracker.harness.process.messages import Examined, Goal, OutputsShared, ShareOutputs
from tracker.model.outputs import OutputsCompared
from tracker.node.worker_call import WorkerCall

GOALS = Goal.BASES_OUTPUTS, Goal.HEADS_OUTPUTS


class OutputExchange:
    """For one case. The sides need not be alive together, since a file lies between them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._examined: dict[Goal, Examined] = {}
        self._has_shared: set[Goal] = set()
        self.found: OutputsCompared | None = None
        self.is_called_off = False

    @property
    def answer(self) -> OutputsCompared | None:
        if self.is_called_off:
            return None
        return self.found or OutputsCompared(None, "only one side is a script's")

    def wants(self, side: Goal) -> bool:
        return self.found is None and side not in self._has_shared

    def note_examined(self, side: Goal, call: WorkerCall) -> None:
        if isinstance(call.reply, Examined):
            self._examined[side] = call.reply
        else:
            self.fail(call.failure_message)

    def share_command(self, side: Goal) -> ShareOutputs:
        other = self._examined.get(GOALS[1 - GOALS.index(side)])
        return ShareOutputs(str(self._path), other, is_first=not self._has_shared)

    def note_shared(self, side: Goal, call: WorkerCall) -> None:
        self._has_shared.add(side)
        if not isinstance(call.reply, OutputsShared):
            self.fail(call.failure_message)
        elif call.reply.found:
            self._end(call.reply.found)

    def fail(self, why: str) -> None:
        self._end(OutputsCompared(None, why, has_failed=True))

    def _end(self, found: OutputsCompared) -> None:
        self.found = self.found or found
        self._path.unlink(missing_ok=True)
