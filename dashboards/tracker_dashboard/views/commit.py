"""One commit: what changed against its parent, what failed, and what did not run."""

from collections import defaultdict

import streamlit as st

from tracker_dashboard import address
from tracker_dashboard.commit_failures import failure_classes
from tracker_dashboard.data import CommitSummary, DashboardData, Problem
from tracker_dashboard.health import commit_marks, silent_targets
from tracker_dashboard.listing import listing
from tracker_dashboard.rendering import render, show
from tracker_dashboard.views.incident import incident_cards

_INCIDENTS = 4
_CLASSIFIED = 200  # a broken build fails thousands of cases in one way


def draw(data: DashboardData) -> None:
    trunk = data.trunk
    measured = [coverage.latest for coverage in data.coverage() if coverage.latest]
    revision = address.parameter("id") or max(measured, key=trunk.positions.__getitem__, default="")
    if not revision:
        show("empty.html", elsewhere=data.store_has_results())
        return
    id_ = data.resolve(revision)
    if id_ not in trunk.positions:
        show("off_trunk.html", id=id_, commit=data.commits().get(id_))
        return
    summary = data.commit(id_)
    position = trunk.positions[id_]
    # A drift spans many commits and blames none, so it is shown only where it ends.
    began = [i for i in summary.incidents if i.kind != "drift" or i.first_bad == id_]
    incidents = listing("incidents", began, _INCIDENTS, step=20)
    fixed = listing("fixed", summary.fixed, _INCIDENTS, step=20)
    failing = [problem for problem in summary.problems if problem.has_failed]
    absent = _absences(summary)
    idle = {coverage.target for coverage in data.coverage()} - {target for _, target in summary.cells}
    silent = silent_targets(position, trunk, data.coverage(), data.now())
    silent = [coverage for coverage in silent if coverage.target in idle]
    idle -= {coverage.target for coverage in silent}
    show(
        "commit_head.html",
        marks=commit_marks(summary, trunk, data.coverage(), silent),
        incidents=incidents,
        summary=summary,
        before=trunk.commits[position - 1] if position else None,
        after=next(iter(trunk.commits[position + 1 : position + 2]), None),
        cards=incident_cards(data, incidents.shown),
        fixed=fixed,
        fixed_cards=incident_cards(data, fixed.shown),
    )
    failures = st.empty()
    show(
        "commit.html",
        summary=summary,
        absent=absent,
        idle=sorted(idle),
        silent=silent,
        lost_metrics=data.lost_metrics(id_),
    )
    if failing:
        # Classifying reads the cases' whole history, so show the bare failures meanwhile.
        if id_ not in data.classified:
            failures.html(render("commit_failures.html", failing=failing, groups=None))
        groups = failure_classes(data, summary, failing[:_CLASSIFIED])
        failures.html(render("commit_failures.html", failing=failing, groups=groups, limit=_CLASSIFIED))


def _absences(summary: CommitSummary) -> dict[tuple[str, str, str], list[Problem]]:
    """By target, outcome and reason."""
    absent = defaultdict(list)
    for problem in summary.problems:
        if not problem.has_failed:
            absent[problem.target, str(problem.outcome), _reason(problem)].append(problem)
    return absent


def _reason(problem: Problem) -> str:
    if problem.attempts:
        return problem.attempts[-1].message
    if problem.lost:
        return "ran before, and not here: removed, filtered out, or the job ended early"
    return "planned, but the run stored no attempt"
