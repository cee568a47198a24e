"""Any two commits, or a pull request, with intervals."""

import math
import shlex
from typing import NamedTuple

import streamlit as st

from tracker.bot.ledger import COMPARISON, Ledger
from tracker.comparison import Comparison, Difference, Verdict
from tracker.errors import InputError
from tracker.history.stored_comparison import compare_stored
from tracker.report.comparison_words import listed
from tracker.report.text import printable, short_commit
from tracker_dashboard import address
from tracker_dashboard.pictures import benchmark_of
from tracker_dashboard.rendering import command, heading, notice, show, title
from tracker_dashboard.site import Site

_ROWS = 60  # of each verdict
_CASES = 2000  # that one page judges from stored attempts
_OFFERED = 2000  # commits; a link may name any other


class Pull(NamedTuple):
    """A comparison that `tracker pr` made and kept."""

    name: str  # owner/repository#number
    status: str
    base: str
    head: str


def _pulls(site: Site) -> list[Pull]:
    """Newest first."""
    records = reversed(site.project.store.records(COMPARISON))
    return list(
        dict.fromkeys(Pull(r.subject, r.data["status"], r.data["base"], r.data["head"]) for r in records)
    )


def draw(site: Site) -> None:
    title("Compare")
    pulls = site.remember(lambda: _pulls(site), "pulls")
    base, head = address.parameter("base"), address.parameter("head")
    if asked := address.parameter("pr"):
        pull = next((pull for pull in pulls if asked in (pull.name, pull.name.rpartition("#")[2])), None)
        if pull is None:
            raise InputError(
                f"The store has no comparison of pull request '{asked}'. `tracker pr` makes one."
            )
        base, head = base or pull.base, head or pull.head
    # A fork's commit may be known only from its pull request.
    named = {commit for pull in pulls for commit in (pull.base, pull.head)}
    base, head = (side if not side or side in named else site.resolve(side) for side in (base, head))
    pull = next((pull for pull in pulls if (pull.base, pull.head) == (base, head)), None)
    text = _draw_choices(site, pulls, pull, base, head)
    if not (base and head):
        notice("Choose two commits", "Their stored attempts are judged, and nothing is measured.")
        return
    if not (pull and not text) and (cases := site.count_cases(text)) > _CASES:
        _draw_outline(site, base, head, cases)
        return
    with st.spinner("Judging the stored attempts…"):
        comparison = site.remember_slow(
            lambda: _compare(site, pull, base, head, text), "compare", base, head, text
        )
    shown = {
        verdict: listed(comparison, verdict)
        if verdict in (Verdict.REGRESSED, Verdict.IMPROVED)
        else comparison.having(verdict, gates=True)
        for verdict in (Verdict.REGRESSED, Verdict.IMPROVED, Verdict.INCONCLUSIVE, Verdict.UNCHANGED)
    }
    axis = Axis([found for own in shown.values() for found in own[:_ROWS]])
    show(
        "compare.html",
        trunk=site.history.trunk,
        comparison=comparison,
        pull=pull,
        shown=shown,
        axis=axis,
        limit=_ROWS,
    )
    if comparison.reproduce:
        heading("Reproduce")
        command(comparison.reproduce)


def _draw_outline(site: Site, base: str, head: str, cases: int) -> None:
    """Intervals need the attempts of every case at many commits. The history's changes are at hand."""
    positions, changes = site.history.trunk.positions, None
    if base in positions and head in positions and positions[base] < positions[head]:
        between = range(positions[base] + 1, positions[head] + 1)
        changes = [change for change in site.history.changes() if positions[change.commit] in between]
        changes.sort(key=lambda change: (change.verdict != "regressed", -change.severity))
    benchmarks = list(dict.fromkeys(benchmark_of(change.case) for change in changes or ()))
    values = {"base": base, "head": head, "cases": cases, "changes": changes, "benchmarks": benchmarks}
    show("compare_outline.html", trunk=site.history.trunk, limit=_CASES, **values)
    heading("Judge them all")
    command(shlex.join(["tracker", "compare", short_commit(base), short_commit(head), "--stored"]))


def _draw_choices(site: Site, pulls: list[Pull], pull: Pull | None, base: str, head: str) -> str:
    commits = site.commits()
    offered = sorted(commits, key=lambda id_: commits[id_].time or 0)[::-1][:_OFFERED]
    options = list(dict.fromkeys([*offered, *filter(None, (base, head))]))

    def words(id_: str) -> str:
        return printable(f"{short_commit(id_)} {commits[id_].subject if id_ in commits else ''}")

    columns = st.columns([3, 3, 2, 2] if pulls else [3, 3, 2])
    for column, label, chosen in zip(columns, ("Base", "Head"), (base, head), strict=False):
        with column:
            address.choice(label, label.lower(), options, chosen or None, words)
    if pulls:
        with columns[3]:
            names = list(dict.fromkeys(pull.name for pull in pulls))
            address.choice(
                "Or a pull request",
                "pr",
                names,
                pull.name if pull else None,
                printable,
                clears=("base", "head"),
            )
    with columns[2]:
        return address.text_box("Only cases with", "q", "Part of a name")


def _compare(site: Site, pull: Pull | None, base: str, head: str, text: str) -> Comparison:
    """A pull request's own paired comparison, so that the page agrees with its comment."""
    if pull and not text:
        repository, _, number = pull.name.rpartition("#")
        ledger = Ledger(site.project.store, repository, int(number), pull.status, keep=False)
        if kept := ledger.comparison(head, base):
            return kept
    return compare_stored(site.project, base, head, patterns=[text] if text else None)


class Axis:
    """Places changes across the width of a row, in percent. A doubling and a halving are equally far."""

    def __init__(self, differences: list[Difference]) -> None:
        sizes = [found.size for found in differences if found.gates and math.isfinite(found.size)]
        widths = [abs(_logarithm(end)) for d in differences if d.gates for end in (d.low, d.high) if end]
        largest = max([0.02, *sizes])
        # One wide interval must not squeeze all the others.
        self._reach = 1.1 * max(largest, min(max(widths, default=0), 2 * largest))

    def place(self, change: float) -> float:
        return round(50 + 50 * max(-1, min(1, _logarithm(change) / self._reach)), 2)


def _logarithm(change: float) -> float:
    return math.log1p(change) if change > -1 else -math.inf
