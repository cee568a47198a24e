"""What earlier runs planned, for a run that cannot list its own cases."""

from tracker.model.facts import Plan, Purpose
from tracker.model.work import Case
from tracker.store import Store


def earlier_plans(store: Store, target: str) -> list[Plan]:
    """The last complete plan, then later runs', newest first.

    Where one script always fails, or every run has `-k`, no plan is complete.
    """
    later: list[Plan] = []
    for plan in reversed(store.plans(targets=[target])):
        if plan.complete:
            return [plan, *later]
        if plan.purpose is Purpose.RUN and not plan.snapshot:
            later.append(plan)
    return later


def cases_of(plan: Plan) -> list[Case]:
    return [Case(*pair) for pair in zip(plan.cases, plan.suites, strict=True)]
