"""Any two commits, or a pull request, with intervals."""

import math
import shlex

import streamlit as st

from tracker.model.comparison import Difference, Verdict
from tracker.names.commit_ids import short_commit
from tracker.names.patterns import selection_options
from tracker.output.text import printable
from tracker_dashboard import address
from tracker_dashboard.compare_data import PullRequestComparison, comparison_of, pull_requests
from tracker_dashboard.data import DashboardData
from tracker_dashboard.listing import listing
from tracker_dashboard.plot_names import benchmark_of
from tracker_dashboard.rendering import command, heading, notice, show, title

_ROWS = 30  # of each verdict
_CASES = 2000  # that one page judges from stored attempts
_MOST_PATTERNS = 5


def draw(data: DashboardData) -> None:
    title("Compare")
    pulls, unknown = pull_requests(data), []
    base, head = address.parameter("base"), address.parameter("head")
    if asked := address.parameter("pr"):
        if pull := next((pull for pull in pulls if asked in (pull.name, pull.name.rpartition("#")[2])), None):
            base, head = base or pull.base, head or pull.head
        else:
            unknown.append(f"The store has no comparison of pull request '{asked}'. `tracker pr` makes one.")
    # A fork's commit may be known only from its pull request.
    named = {commit for pull in pulls for commit in (pull.base, pull.head)}
    base, head = (side if side in named else data.resolve_or_note(side, unknown) for side in (base, head))
    pull = next((pull for pull in pulls if (pull.base, pull.head) == (base, head)), None)
    text = _draw_choices(data, pulls, pull, base, head)
    if unknown:
        notice("This link leads nowhere", " ".join(unknown), tone="warn")
    elif not (base and head):
        notice("Choose two commits", "Their stored attempts are judged, and nothing is measured.")
    else:
        _draw_comparison(data, base, head, text, pull)


def _draw_comparison(
    data: DashboardData, base: str, head: str, text: str, pull: PullRequestComparison | None
) -> None:
    target = address.parameter("target")
    if target:
        show("compare_target.html", target=target)
    cases = []
    if text or target or not pull:
        cases = [
            key for key in data.cases_at((base, head)) if target in ("", key[1]) and data.finds(text, *key)
        ]
    if len(cases) > _CASES:
        _draw_outline(data, base, head, text, target, len(cases))
        return
    with st.spinner("Judging the stored attempts…"):
        comparison = comparison_of(data, base, head, text, pull, target)
    groups: dict[str, list[Difference]] = {
        Verdict.REGRESSED: comparison.listed(Verdict.REGRESSED),
        "probable": comparison.probable,  # these withhold the pass, so they come before any gain
        Verdict.IMPROVED: comparison.listed(Verdict.IMPROVED),
        "baselines": comparison.moved_baselines,
        Verdict.INCONCLUSIVE: comparison.small_doubts,
        Verdict.UNCHANGED: comparison.having(Verdict.UNCHANGED, gates=True),
    }
    shown = {name: listing(name, differences, _ROWS) for name, differences in groups.items()}
    axis = Axis([found for rows in shown.values() for found in rows.shown])
    show("compare.html", comparison=comparison, pull=pull, shown=shown, axis=axis)
    if comparison.reproduce:
        # `-k` is not a search, so the command names the benchmarks that were found.
        benchmarks = sorted({benchmark_of(key[0]) for key in cases}) if text else []
        words = selection_options(None, benchmarks) * (len(benchmarks) <= _MOST_PATTERNS)
        heading("Reproduce", "for more cases than this search finds" if text else "")
        command(f"{comparison.reproduce} {shlex.join(words)}".rstrip())


def _draw_outline(data: DashboardData, base: str, head: str, text: str, target: str, cases: int) -> None:
    """Lists the history's changes, where there are too many cases to compute intervals for."""
    targets = [target] if target else None
    positions, changes = data.trunk.positions, None
    if base in positions and head in positions and positions[base] < positions[head]:
        between = range(positions[base] + 1, positions[head] + 1)
        changes = [change for change in data.changes(None, targets) if positions[change.commit] in between]
        changes = [change for change in changes if data.finds(text, change.case, change.target)]
        changes.sort(key=lambda change: (change.verdict != "regressed", -change.severity))
    benchmarks = list(dict.fromkeys(benchmark_of(change.case) for change in changes or ()))
    values = {"base": base, "head": head, "cases": cases, "changes": changes, "benchmarks": benchmarks}
    show("compare_outline.html", limit=_CASES, **values)
    heading("Judge them all")
    command(
        shlex.join(
            [
                "tracker",
                "compare",
                short_commit(base),
                short_commit(head),
                "--stored",
                *selection_options(targets, None),
            ]
        )
    )


def _draw_choices(
    data: DashboardData,
    pulls: list[PullRequestComparison],
    pull: PullRequestComparison | None,
    base: str,
    head: str,
) -> str:
    labels = data.offered_commits(base, head)
    columns = st.columns([3, 3, 2, 2] if pulls else [3, 3, 2])
    for column, label, chosen in zip(columns, ("Base", "Head"), (base, head), strict=False):
        with column:
            address.choice(label, label.lower(), labels, chosen or None)
    if pulls:
        with columns[3]:
            names = {pull.name: printable(pull.name) for pull in pulls}
            address.choice("Or a pull request", "pr", names, pull and pull.name, clears=("base", "head"))
    with columns[2]:
        return address.search_box("Only cases with")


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
