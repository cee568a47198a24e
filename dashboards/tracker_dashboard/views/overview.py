"""Is the trunk healthy, what broke, and at which commit?"""

from tracker.model.changes import State
from tracker_dashboard import address
from tracker_dashboard.data import DashboardData, Grid, cached
from tracker_dashboard.health import Doubts, health, target_mark
from tracker_dashboard.rendering import show
from tracker_dashboard.views.incident import incident_cards

_INCIDENTS = 4
_COMMITS = 50
_FEW_MEASURED = 5  # with fewer among those commits, the grid leaves out the unmeasured
_FEW_SUITES = 3
_MOST_ROWS = 24


def draw(data: DashboardData) -> None:
    trunk, coverage, now = data.trunk, data.coverage(), data.now()
    if not any(target.commit for target in coverage):
        show("empty.html", elsewhere=data.store_has_results())
        return
    until = data.resolve(until) if (until := address.parameter("until")) else ""
    grid, rows_are = _grid(data, until or None)
    opened = [incident for incident in data.incidents() if incident.state is State.OPEN]
    alarms, unconfirmed = data.alarms(now=now), data.unconfirmed(_COMMITS)
    lost_metrics = data.lost_metrics()
    doubts = Doubts(len(alarms), len(unconfirmed), len(lost_metrics), len(data.damaged_files()))
    first = trunk.positions[grid.commits[0].id]
    end = data.position(until) if until else len(trunk.commits) - 1
    measured = sorted({trunk.positions[commit] for covered in coverage for commit in covered.measured})
    older = newer = None
    if measured and measured[0] < first:
        older = trunk.commits[first - 1].id
    if end < len(trunk.commits) - 1:
        following = next((position for position in measured if position > end), len(trunk.commits))
        newer = trunk.commits[min(max(end + _COMMITS, following), len(trunk.commits) - 1)].id
    show(
        "overview.html",
        health=health(trunk, len(opened), coverage, now, doubts),
        lost_metrics=lost_metrics,
        unconfirmed=unconfirmed,
        cards=incident_cards(data, opened[:_INCIDENTS]),
        opened=len(opened),
        alarms=alarms,
        targets=[
            (covered, target_mark(covered, now))
            for covered in sorted(coverage, key=lambda covered: covered.behind)
        ],
        grid=grid,
        rows_are=rows_are,
        skipped=end + 1 - first - len(grid.commits),
        older=older,
        newer=newer,
    )


@cached
def _grid(data: DashboardData, until: str | None) -> tuple[Grid, str]:
    """With few suites, their benchmarks make the better picture."""
    grid = data.grid(_COMMITS, until=until)
    measured_only = False
    shown = len({commit for commit, _ in grid.cells})
    if shown < _FEW_MEASURED:
        denser = data.grid(_COMMITS, until=until, measured_only=True)
        if len(denser.commits) > shown:
            grid, measured_only = denser, True
    suites = {suite for suite, _ in grid.columns}
    if len(suites) <= _FEW_SUITES:
        finer = data.grid(_COMMITS, until=until, measured_only=measured_only, by_benchmark=True)
        if len(finer.columns) <= _MOST_ROWS:
            return finer, "benchmark"
    return grid, "suite" if any(suites) else "target"
