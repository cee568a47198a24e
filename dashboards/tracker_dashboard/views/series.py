"""One series: its history, the figures beside it, its samples, and other targets."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import streamlit as st

from tracker.errors import InputError
from tracker_dashboard import address
from tracker_dashboard.causes import Cause, cause_between_commits
from tracker_dashboard.data import DashboardData, Series, SeriesView, Throughput
from tracker_dashboard.health import Mark, series_mark
from tracker_dashboard.pictures import sparkline
from tracker_dashboard.rendering import heading, notice, show
from tracker_dashboard.series_charts import history_chart, samples_chart, side_chart
from tracker_dashboard.views import search
from tracker_dashboard.window import Window

_WINDOW = 100  # measured commits
_PROCESSES = 20


class SeriesSummary(NamedTuple):
    view: SeriesView
    picture: str
    rate: Throughput | None
    mark: Mark | None


class SideFigure(NamedTuple):
    title: str
    note: str
    series: Series  # to which it links
    by_position: dict[int, float]


def draw(data: DashboardData) -> None:
    if not (case := address.parameter("case")):
        search.draw(data)
        return
    trunk, name = data.trunk, data.present_name(case)
    by_target = {key[1]: of_case for key, of_case in data.series_by_case.items() if key[0] == name}
    freshest = min(
        data.coverage(),
        key=lambda coverage: (coverage.target not in by_target, coverage.behind),
        default=None,
    )
    target = address.parameter("target") or (freshest.target if freshest and by_target else "")
    on_target = sorted(by_target.get(target, ()), key=search.main_first)
    metric = address.parameter("metric") or (on_target[0].metric if on_target else "time")
    view = data.view_named(
        [series for series in on_target if series.metric == metric], st.query_params.to_dict()
    )
    if view is None:
        where = f" on {target}" if target else ""
        raise InputError(f"{trunk.branch} has no figure of {metric} for '{case}'{where}.")
    focus = data.position(asked) if (asked := address.parameter("commit")) else None
    window = _window(data, view, focus)
    points = [point for point in view.points if window.holds(point.position)]
    can_log = all(point.value > 0 for point in points)
    log = address.is_logarithmic([point.level for point in points], can_log=can_log)
    beside = _side_figures(data, view, on_target)
    show(
        "series_head.html",
        summary=_summary(data, view),
        on_target=on_target,
        beside=beside,
        window=window,
        log=log if can_log else None,
    )
    st.vega_lite_chart(spec=history_chart(view, points, window, trunk, log=log))
    show("series_legend.html", view=view, points=points, window=window)
    for figure in beside:
        if shown := {at: value for at, value in figure.by_position.items() if window.holds(at)}:
            st.vega_lite_chart(
                spec=side_chart(figure.title.lower(), figure.series.unit, shown, window, trunk)
            )
    if view.changes:
        show("series_changes.html", view=view)
    _draw_code_changes(data, view, focus)
    others = (
        data.view_named([s for s in of_target if s.metric == metric], {}) for of_target in by_target.values()
    )
    summaries = [
        _summary(data, view if other.series.target == target else other) for other in others if other
    ]
    if summaries[1:]:
        show(
            "series_targets.html",
            others=sorted(summaries, key=lambda summary: -summary.view.points[-1].position),
        )
    commits = list(dict.fromkeys(point.commit for point in reversed(points)))
    _draw_commit(data, view, commits, commits[0] if focus is None else trunk.commits[focus].id)


def _summary(data: DashboardData, view: SeriesView) -> SeriesSummary:
    return SeriesSummary(
        view, sparkline(view), data.throughput(view), series_mark(view, data.trunk, data.coverage())
    )


def _window(data: DashboardData, view: SeriesView, focus: int | None) -> Window:
    measured = sorted(
        {point.position for point in view.points} | {failed.position for failed in view.failed_points}
    )
    first, last = address.parameter("from"), address.parameter("to")
    if first or last:
        ends = data.position(first) if first else 0, data.position(last) if last else measured[-1]
        window = Window.between(measured, *ends)
    else:
        window = Window.newest(
            measured, address.number("last", _WINDOW), measured[-1] if focus is None else focus
        )
    if any(window.holds(point.position) for point in view.points):
        return window
    # It has only failures, so it grows until it has a value to draw.
    nearest = min((point.position for point in view.points), key=lambda at: abs(at - window.positions[0]))
    return Window.between(measured, min(nearest, window.positions[0]), max(nearest, window.positions[-1]))


def _side_figures(data: DashboardData, view: SeriesView, on_target: Sequence[Series]) -> list[SideFigure]:
    """What a faster kernel may have paid with: accuracy, and time on the host."""
    if view.series.metric != "time":
        return []
    error, wall, syncs = (
        data.view_named([series for series in on_target if series.metric == metric], {})
        for metric in ("error", "wall_time", "syncs")
    )
    figures = []
    if error:
        values = {point.position: point.value for point in error.points}
        figures.append(SideFigure("Error", "Relative to the reference", error.series, values))
    busy = {point.position: point.value for point in view.points}
    if wall and (
        values := {p.position: max(p.value - busy[p.position], 0) for p in wall.points if p.position in busy}
    ):
        waits = f"; {syncs.points[-1].value:g} syncs a call" if syncs and syncs.points[-1].value else ""
        figures.append(SideFigure("Host time", f"Wall time less GPU time{waits}", wall.series, values))
    return figures


def _draw_code_changes(data: DashboardData, view: SeriesView, focus: int | None) -> None:
    """Lists them, and explains the one at the chosen commit, or else the newest."""
    known = [point for point in view.points if point.fingerprint]
    steps = [(before, point) for before, point in pairwise(known) if point.code_changed][::-1]
    if steps:
        before, chosen = next((step for step in steps if step[1].position == focus), steps[0])
        cause = (
            cause_between_commits(data, *view.series[:3], before.commit, chosen.commit)
            if before.commit != chosen.commit
            else Cause()
        )
        show("series_code.html", steps=steps, chosen=chosen, cause=cause, unit=view.series.unit)


def _draw_commit(data: DashboardData, view: SeriesView, commits: list[str], focus: str) -> None:
    series = view.series
    heading("Samples", "a tick for each sample, and ◆ for the figure that its process reported")
    options = commits if focus in commits else [focus, *commits]
    address.choice("At commit", "commit", data.commit_labels(options), focus)
    attempts = data.attempts(series.case, series.target, focus)
    found = [m for a in attempts for m in a.measurements if (m.metric, m.timer, m.unit) == series[2:5]]
    if not found:
        notice("No samples at this commit", attempts[-1].message if attempts else "It was not measured.")
        return
    lone = found[0] if len(found) == 1 and len(found[0].samples) <= 1 else None
    if not lone:
        st.vega_lite_chart(spec=samples_chart(found[-_PROCESSES:]))
    show("context.html", attempt=attempts[-1], lone=lone)
