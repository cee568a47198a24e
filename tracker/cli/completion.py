"""What the shell offers after a tab: the stored cases and targets, and git's branches and tags."""

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from tracker.errors import TrackerError
from tracker.machine.imports import do_without_pandas
from tracker.names.case_names import benchmark_of

if TYPE_CHECKING:
    from tracker.project.project import Project


def _offering(names_of: Callable[["Project"], Iterable[str]]) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        from tracker.project.project import Project

        do_without_pandas()
        # An error would land in the middle of the line that is being typed.
        with contextlib.suppress(TrackerError):
            names = names_of(Project.open(os.environ.get("TRACKER_STORE")))
            return sorted({name for name in names if name.startswith(incomplete) and name.isprintable()})
        return []

    return complete


def _cases(project: "Project") -> list[str]:
    """Listing the suites would take seconds."""
    return list(project.store.cases_at(_telling_commits(project)))


def _targets(project: "Project") -> list[str]:
    runs = project.store.cases_by_run(_telling_commits(project))
    return [*project.config.targets, *(target for _, _, target in runs)]


def _telling_commits(project: "Project") -> list[str]:
    """The newest, which may have run few cases or none, and the last that each target ran whole."""
    whole = {plan.target: plan.commit for plan in project.store.plans() if plan.complete}
    return [*list(project.store.commits())[-1:], *whole.values()]


def _revisions(project: "Project") -> list[str]:
    named = project.repository and project.repository.ask("for-each-ref", "--format=%(refname:short)")
    return ["HEAD", *named.split()] if named else []


cases, targets, revisions = _offering(_cases), _offering(_targets), _offering(_revisions)
benchmarks = _offering(lambda project: map(benchmark_of, _cases(project)))
