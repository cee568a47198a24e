"""Withdraws a run. Its rows stay in the store, and every reader leaves them out."""

from tracker.errors import InputError
from tracker.model.records import FileImported, RunForgotten
from tracker.names.commit_ids import short_commit
from tracker.project.project import Project

_RECENT = 8


def forget_run(project: Project, run: str, reason: str) -> int | None:
    """The number of attempts withdrawn; None if the run was forgotten before."""
    store = project.store
    if run in store.forgotten_runs():
        return None
    attempts = store.attempts(runs=[run])
    if not attempts and not store.plans(runs=[run]) and not store.records(FileImported, keys=[run]):
        raise InputError(f"The store {store.location} has no run '{run}'. {_recent_runs(project)}")
    author = project.user_name().partition("@")[0]
    store.add_record(RunForgotten(run, author=author, reason=reason))
    return len(attempts)


def _recent_runs(project: Project) -> str:
    store = project.store
    runs = {record.run: (record.time, "import") for record in store.records(FileImported)}
    runs |= {
        plan.run: (plan.started, f"{plan.purpose} of {short_commit(plan.commit)}") for plan in store.plans()
    }
    recent = sorted(runs.keys() - store.forgotten_runs(), key=runs.__getitem__, reverse=True)[:_RECENT]
    if not recent:
        return "It has no runs."
    return "Recent runs:" + "".join(f"\n  {run}  {runs[run][1]}" for run in recent)
