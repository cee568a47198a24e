"""Is the trunk healthy, what broke, and at which commit?"""

from collections.abc import Sequence

from tracker.analysis.changes import Incident, State
from tracker.history.commit_view import Grid
from tracker.history.coverage import Alarm, Coverage
from tracker.units import counted
from tracker_dashboard import address
from tracker_dashboard.rendering import show
from tracker_dashboard.site import Site
from tracker_dashboard.views.incident import cards

_INCIDENTS = 4
_COMMITS = 50
_FEW_SUITES = 3
_MOST_ROWS = 24


def draw(site: Site) -> None:
    history, trunk = site.history, site.history.trunk
    coverage = history.coverage()
    if not any(target.commit for target in coverage):
        show("empty.html", trunk=trunk, elsewhere=bool(site.project.store.commit_versions()))
        return
    until = site.resolve(until) if (until := address.parameter("until")) else ""
    grid, rows_are = site.remember(lambda: _grid(site, until or None), "grid", until)
    opened = [incident for incident in history.incidents() if incident.state is State.OPEN]
    alarms = history.alarms(now=site.now())
    first, last = (trunk.positions[commit.id] for commit in (grid.commits[0], grid.commits[-1]))
    show(
        "overview.html",
        trunk=trunk,
        health=health(trunk.branch, opened, alarms, coverage),
        cards=cards(site, opened[:_INCIDENTS]),
        opened=len(opened),
        alarms=alarms,
        coverage=coverage,
        grid=grid,
        rows_are=rows_are,
        older=trunk.commits[first - 1].id if first else None,
        newer=trunk.commits[min(last + _COMMITS, len(trunk.commits) - 1)].id
        if trunk.commits[last + 1 :]
        else None,
    )


def _grid(site: Site, until: str | None) -> tuple[Grid, str]:
    """With few suites, their benchmarks make the better picture."""
    grid = site.history.grid(_COMMITS, until=until)
    if len({suite for suite, _ in grid.columns}) <= _FEW_SUITES:
        finer = site.history.grid(_COMMITS, until=until, by_benchmark=True)
        if len(finer.columns) <= _MOST_ROWS:
            return finer, "benchmark"
    return grid, "suite"


def health(
    branch: str, opened: Sequence[Incident], alarms: Sequence[Alarm], coverage: Sequence[Coverage]
) -> tuple[str, str, list[str]]:
    """A tone, a headline, and the doubts. It is green only if every target passed at the newest commit."""
    doubts = [counted(len(alarms), "alarm")] if alarms else []
    for own in coverage:
        if own.failed:
            doubts.append(f"{counted(own.failed, 'case')} failing on {own.target}")
        if own.missing:
            doubts.append(f"{counted(own.missing, 'case')} missing on {own.target}")
        if own.behind:
            doubts.append(f"{own.target} is {counted(own.behind, 'commit')} behind")
        if not (own.passed or own.failed or own.missing):
            doubts.append(f"nothing ran on {own.target}")
    if opened:
        return "bad", f"{counted(len(opened), 'open incident')} on {branch}", doubts
    if doubts:
        return "warn", f"No open incident on {branch}, but not all is well", doubts
    return "good", f"{branch} is healthy", doubts
