"""One commit: what changed against its parent, what failed, and what did not run."""

from collections import defaultdict

import streamlit as st

from tracker.comparison import Comparison, Side
from tracker.history.commit_view import CommitSummary, Problem
from tracker.history.failures import classify_failures
from tracker.history.results import summarise
from tracker.report.comparison_words import FailureGroup, failure_groups
from tracker_dashboard import address
from tracker_dashboard.rendering import render, show
from tracker_dashboard.site import Site
from tracker_dashboard.views.incident import cards

_INCIDENTS = 4
_CLASSIFIED = 200  # a broken build fails thousands of cases in one way


def draw(site: Site) -> None:
    history, trunk = site.history, site.history.trunk
    measured = [own.measured[-1] for own in history.coverage() if own.measured]
    revision = address.parameter("id") or max(measured, key=trunk.positions.__getitem__, default="")
    if not revision:
        show("empty.html", trunk=trunk, elsewhere=bool(site.project.store.commit_versions()))
        return
    id_ = site.resolve(revision)
    if id_ not in trunk.positions:
        show("off_trunk.html", trunk=trunk, id=id_, commit=site.commits().get(id_))
        return
    summary = history.commit(id_)
    position = trunk.positions[id_]
    # A drift spans many commits and blames none, so it is shown only where it ends.
    incidents = [i for i in summary.incidents if i.kind != "drift" or i.first_bad == id_]
    failing = [problem for problem in summary.problems if problem.flaky or problem.outcome.is_failure]
    absent = _absences(summary)
    show(
        "commit_head.html",
        failing=failing,
        absent=absent,
        incidents=len(incidents),
        trunk=trunk,
        summary=summary,
        before=trunk.commits[position - 1] if position else None,
        after=next(iter(trunk.commits[position + 1 : position + 2]), None),
        cards=cards(site, incidents[:_INCIDENTS]),
        fixed=cards(site, summary.fixed[:_INCIDENTS]),
    )
    failures = st.empty()
    idle = {own.target for own in history.coverage()} - {target for _, target in summary.cells}
    show("commit.html", trunk=trunk, summary=summary, absent=absent, idle=sorted(idle))
    if failing:
        # Classes need the cases' whole record, so the bare failures are shown while it is read.
        if not site.knows("classes", id_):
            failures.html(render("commit_failures.html", failing=failing, groups=None))
        groups = site.remember_slow(lambda: _classes(site, summary, failing[:_CLASSIFIED]), "classes", id_)
        failures.html(render("commit_failures.html", failing=failing, groups=groups, limit=_CLASSIFIED))


def _absences(summary: CommitSummary) -> dict[tuple[str, str, str], list[Problem]]:
    """By target, outcome and reason."""
    absent = defaultdict(list)
    for problem in summary.problems:
        if not (problem.flaky or problem.outcome.is_failure):
            why = (
                problem.attempts[-1].message if problem.attempts else "planned, but the run stored no attempt"
            )
            absent[problem.target, str(problem.outcome), why].append(problem)
    return absent


def _classes(site: Site, summary: CommitSummary, failing: list[Problem]) -> list[FailureGroup]:
    keys = {(attempt.case, attempt.target) for problem in failing for attempt in problem.attempts}
    head = summary.commit.id
    base = summary.parent.id if summary.parent else ""
    stored = site.project.store.attempts(commits=[base, head], cases={case for case, _ in keys})
    results = summarise(a for a in filter(site.history.trunk.holds, stored) if (a.case, a.target) in keys)
    before, after = ([result for result in results if result.commit == side] for side in (base, head))
    found = [failure for failure in classify_failures(site.project, before, after) if failure.side == "head"]
    return failure_groups(Comparison(base=Side(commit=base), head=Side(commit=head), failures=tuple(found)))
