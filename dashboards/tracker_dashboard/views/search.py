"""The search for a series."""

from collections import defaultdict
from typing import NamedTuple

from tracker.model.changes import Change
from tracker.model.facts import SIDE_METRICS
from tracker.names.natural_order import natural_order
from tracker_dashboard import address
from tracker_dashboard.data import DashboardData, Series, SeriesView, cached
from tracker_dashboard.health import Mark, series_mark
from tracker_dashboard.listing import page_of
from tracker_dashboard.pictures import SPARK_POINTS, sparkline
from tracker_dashboard.rendering import show, title

_PAGE = 16


class Tile(NamedTuple):
    view: SeriesView
    picture: str
    mark: Mark | None
    changes: list[Change]


def main_first(series: Series) -> tuple[bool, bool, bool, str]:
    return series.metric != "time", series.metric in SIDE_METRICS, series.unit != "s", series.metric


def draw(data: DashboardData) -> None:
    title("Series")
    text = address.search_box()
    found = _search(data, text)
    page = page_of(found, _PAGE)
    views = (data.view_named(namesakes, {}) for namesakes in page.shown)
    show("search.html", text=text, page=page, total=len(found), tiles=[_tile(data, v) for v in views if v])


@cached
def _search(data: DashboardData, text: str) -> list[list[Series]]:
    """One metric stands for each case and target. It has several series if its timer or unit changed."""
    found: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for series in data.search(text):
        found[series.case, series.target].append(series)
    mains = (
        (of_case, (min(of_case, key=main_first) if of_case[1:] else of_case[0]).metric)
        for of_case in found.values()
    )
    chosen = ([series for series in of_case if series.metric == main] for of_case, main in mains)
    return sorted(chosen, key=lambda namesakes: natural_order(namesakes[0].case))


def _tile(data: DashboardData, view: SeriesView) -> Tile:
    """It has its own last change, if the picture shows it, and any other metric that is left worse."""
    series, since = view.series, view.points[-SPARK_POINTS:][0].position
    changes = [
        change
        for change in data.telling_changes(series.case, series.target)
        if change.verdict == "regressed"
        or (change.metric == series.metric and data.trunk.positions[change.commit] >= since)
    ]
    changes.sort(key=lambda change: change.metric != series.metric)
    return Tile(view, sparkline(view), series_mark(view, data.trunk, data.coverage()), changes)
