"""What stands in for a comparison that a pull request does not have, so that it is never green for that."""

from collections.abc import Sequence

from tracker.bot.merge_status import Obstacle
from tracker.github.objects import WorkflowRun
from tracker.model.comparison import Failure, FailureClass
from tracker.model.facts import Outcome
from tracker.project.lost_store import REMEDY

FORK = Obstacle(
    "code from a fork is not run here",
    "A maintainer reads the change, since it would run on this project's own GPU machine, and then opens it "
    "from a branch here or comments `/tracker force <reason>`. "
    "`tracker init --github --forks` lets maintainers approve forks' runs.",
)
LOST_STORE = Obstacle(
    "the runner has lost its store, and this result with it",
    f"Someone with write access comments `/tracker rerun`. {REMEDY}",
)
LOST_STORE_NOTE = (
    f"The runner has lost its store, and with it the trunk's flakes and people's decisions. {REMEDY}"
)


def blocked_by(obstacle: Obstacle) -> Failure:
    return _placeholder(FailureClass.INFRA, obstacle.cause, ())


def awaited(runs: Sequence[WorkflowRun]) -> Failure:
    return _placeholder(FailureClass.PENDING, "not measured yet: wait for it", runs)


def not_delivered(runs: Sequence[WorkflowRun], *, is_useless: bool) -> Failure:
    """`runs` are those that measure. `is_useless` says that they have left nothing, whatever they report."""
    ends = {run.conclusion for run in runs if run.finished} - {"success", "skipped", "action_required"}
    if not (ends or is_useless):
        return awaited(runs)
    kind = FailureClass.CANCELLED if "cancelled" in ends else FailureClass.INFRA
    return _placeholder(kind, "the measuring workflow ended without a result: run it again", runs)


def _placeholder(kind: FailureClass, evidence: str, runs: Sequence[WorkflowRun]) -> Failure:
    return Failure(
        case="benchmarks",
        target="",
        outcome=Outcome.MISSING,
        classification=kind,
        evidence=evidence,
        url=next((run.url for run in runs if run.conclusion != "skipped"), ""),
        unresolved=True,
    )
