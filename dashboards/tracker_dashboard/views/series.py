"""The search for a series, and one series: its history, samples, rate, and other targets."""

from collections import defaultdict
from typing import NamedTuple

import streamlit as st

from tracker.analysis.aliases import aliased
from tracker.errors import InputError
from tracker.history.digest import Series
from tracker.history.rates import Rate, rate_of
from tracker.history.series_view import SeriesView
from tracker.report.changes import commit_words
from tracker.report.text import printable
from tracker_dashboard import address
from tracker_dashboard.charts import history_chart, samples_chart
from tracker_dashboard.pictures import extent, natural_order, sparkline
from tracker_dashboard.rendering import heading, notice, show, title
from tracker_dashboard.site import Site

_PAGE = 16
_WINDOW = 100  # commits
_PROCESSES = 20


class Glance(NamedTuple):
    view: SeriesView
    picture: str
    rate: Rate | None


def _glance(view: SeriesView) -> Glance:
    newest, series = view.points[-1], view.series
    rate = (
        rate_of(newest.value, newest.details, series.target)
        if series.metric in ("time", "wall_time")
        else None
    )
    return Glance(view, sparkline(view), rate)


def draw(site: Site) -> None:
    if case := address.parameter("case"):
        _draw_series(site, case)
    else:
        _draw_search(site)


def _main_first(series: Series) -> tuple[bool, str]:
    return series.metric != "time", series.metric


def _search(site: Site, text: str) -> list[Series]:
    """One series stands for each case and target."""
    found: dict[tuple[str, str], list[Series]] = defaultdict(list)
    for series in site.history.search(text):
        found[series.case, series.target].append(series)
    chosen = (min(own, key=_main_first) for own in found.values())
    return sorted(chosen, key=lambda series: natural_order(series.case))


def _draw_search(site: Site) -> None:
    title("Series")
    text = address.text_box("Search", "q", "Words of a case, target or metric, such as: matmul 4096 h100")
    page = address.number("page", 1)
    found = site.remember(lambda: _search(site, text), "cases", text)
    views = (site.series(*series[:3]) for series in found[(page - 1) * _PAGE : page * _PAGE])
    glances = [_glance(view) for view in views if view]
    show("search.html", text=text, page=page, size=_PAGE, total=len(found), glances=glances)


def _draw_series(site: Site, case: str) -> None:
    trunk = site.history.trunk
    everything = site.all_series()
    name = aliased(case, site.project.config.aliases)
    related = sorted((series for series in everything if series.case == name), key=_main_first)
    target = address.parameter("target") or (related[0].target if related else "")
    own = [series for series in related if series.target == target]
    metric = address.parameter("metric") or (own[0].metric if own else "time")
    view = site.series(name, target, metric, st.query_params.get("timer"))
    if view is None:
        where = f" on {target}" if target else ""
        raise InputError(f"{trunk.branch} has no figure of {metric} for '{case}'{where}.")
    focus = site.resolve(focus) if (focus := address.parameter("commit")) else view.points[-1].commit
    if focus not in trunk.positions:
        raise InputError(f"{focus} is not on the trunk, {trunk.branch}.")

    earliest, newest = extent(view)
    window = address.number("last", _WINDOW)
    # The window moves back to take in the commit asked for, or the last figure of a case that now fails.
    anchor = min(view.points, key=lambda point: abs(point.position - trunk.positions[focus])).position
    first = max(earliest, min(newest - window + 1, anchor - window // 2))
    last = min(newest, first + window - 1)
    points = [point for point in view.points if first <= point.position <= last]
    targets = sorted({series.target for series in related if series.metric == metric})
    others = [_glance(found) for other in targets if (found := site.series(name, other, metric))]
    show(
        "series_head.html",
        trunk=trunk,
        glance=_glance(view),
        own=own,
        window=last - first + 1 if last == newest else None,
        length=newest - earliest + 1,
    )
    st.vega_lite_chart(spec=history_chart(view, points, trunk, first, last))
    show("series.html", trunk=trunk, view=view, others=others)
    _draw_samples(site, view, list(dict.fromkeys(point.commit for point in reversed(points))), focus)


def _draw_samples(site: Site, view: SeriesView, commits: list[str], focus: str) -> None:
    trunk, series = site.history.trunk, view.series
    heading("Samples", "a tick for each sample, and ◆ for the figure that its process reported")
    options = commits if focus in commits else [focus, *commits]
    address.choice("At commit", "commit", options, focus, lambda id_: printable(commit_words(id_, trunk)))
    attempts = site.history.attempts(series.case, series.target, focus)
    found = [
        m for a in attempts for m in a.measurements if (m.metric, m.timer) == (series.metric, series.timer)
    ]
    if found:
        st.vega_lite_chart(spec=samples_chart(found[-_PROCESSES:]))
        show("context.html", attempt=attempts[-1])
    else:
        notice("No samples at this commit", attempts[-1].message if attempts else "It was not measured.")
