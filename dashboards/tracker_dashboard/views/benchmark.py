"""All benchmarks, or one: time, rate or speed-up against a parameter, at one commit or two."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import streamlit as st

from tracker.errors import InputError, suggestion
from tracker.names.natural_order import natural_order
from tracker_dashboard import address
from tracker_dashboard.benchmark_data import Result, benchmark_results, benchmark_rounds, series_by_benchmark
from tracker_dashboard.benchmark_plot import (
    DERIVED,
    Captions,
    Figure,
    Line,
    benchmark_chart,
    commits_drawn,
    heights,
    lines_of,
    reader,
    subtitle_of,
    title_of,
    values_across,
)
from tracker_dashboard.data import DashboardData, Series, cached
from tracker_dashboard.listing import page_of
from tracker_dashboard.plot_names import axis_title, benchmark_of, parameters_of
from tracker_dashboard.rendering import notice, show, title
from tracker_dashboard.sweep import Sweep, sweep
from tracker_dashboard.views.search import main_first

_PAGE = 48
_FEW_LINES = 6  # with more, only the freshest target is drawn at first
_MOST_LINES = 24
_USUAL = 20  # commits
_EVERY_TARGET = "*"
_HELD = "with."

Sides = Sequence[Sequence[Result]]  # the head's results, and the base's


class Entry(NamedTuple):
    name: str
    cases: int
    targets: list[str]


def draw(data: DashboardData) -> None:
    if not (asked := address.parameter("name")):
        title("Benchmarks", "Each is a plot of its cases against one parameter.")
        text = address.search_box()
        show("benchmarks.html", text=text, page=page_of(_entries(data, text), _PAGE))
        return
    name, known = data.present_name(asked), series_by_benchmark(data)
    if name not in known:
        name = benchmark_of(name)  # a link may name one of a Google Benchmark's sizes
    if name not in known:
        raise InputError(f"{data.trunk.branch} has no figures of '{asked}'. {suggestion(asked, known)}")
    title(name)
    unknown: list[str] = []
    head, base = (data.resolve_or_note(address.parameter(key), unknown) for key in ("commit", "base"))
    labels = data.offered_commits(head, base)
    left, right = st.columns(2)
    with left:
        address.choice("At commit", "commit", labels, head or None, placeholder="Each target's newest")
    with right:
        address.choice("Against commit", "base", labels, base or None, placeholder="None")
    if unknown:
        notice("This link leads nowhere", " ".join(unknown), tone="warn")
    else:
        _draw_plot(data, name, sorted(known[name], key=main_first), head, base)


@cached
def _entries(data: DashboardData, text: str) -> list[Entry]:
    found: dict[str, list[Series]] = {}
    for series in data.search(text):
        found.setdefault(benchmark_of(series.case), []).append(series)
    return [
        Entry(name, len({s.case for s in found[name]}), sorted({s.target for s in found[name]}))
        for name in sorted(found, key=natural_order)
    ]


def _draw_plot(data: DashboardData, name: str, related: Sequence[Series], head: str, base: str) -> None:
    metric = address.one_of("metric", [series.metric for series in related]) or related[0].metric
    of_metric = [series for series in related if series.metric == metric]
    rounds = benchmark_rounds(data, name)
    targets = sorted(
        {series.target for series in of_metric}, key=lambda target: (-max(rounds[target]), target)
    )
    target = address.one_of("target", [*rounds, _EVERY_TARGET])
    lacking = ""
    if target and target not in (*targets, _EVERY_TARGET):
        lacking, target = target, ""
    results = {
        shown: _results(data, name, shown, metric, head, base)
        for shown in (targets if target in ("", _EVERY_TARGET) else [target])
    }
    results = {shown: sides for shown, sides in results.items() if any(sides)}
    swept = _sweep(data, related, results)
    if (
        not target
        and results
        and len(results) * len({line for line, _ in swept.places.values()}) > _FEW_LINES
    ):
        target = next(iter(results))
        results = {target: results[target]}
        swept = _sweep(data, related, results)
    # A metric that changed its unit is drawn in the newest one, and a figure in another is left out.
    drawn = [result for result in _of_both_sides(results) if result.case in swept.places]
    unit = next((result.metrics[metric].unit for result in drawn if metric in result.metrics), "")
    plots = {y: _lines(data, swept, results, metric, unit, y) for y in ("", *DERIVED)}
    y = address.one_of("y", list(DERIVED))
    label, y_unit = title_of(y, metric, unit)
    lines = plots[y][:_MOST_LINES]
    values = heights(lines)
    can_log = bool(values) and min(values) > 0
    log = address.is_logarithmic(values, can_log=can_log)
    show(
        "benchmark_controls.html",
        metrics=list(dict.fromkeys(series.metric for series in related)),
        metric=metric,
        derived={key: title_of(key, metric, unit)[0] for key in DERIVED if key == y or heights(plots[key])},
        y=y,
        targets=targets,
        lacking=lacking,
        target=target or _EVERY_TARGET,
        sweep=swept,
        log=log if can_log else None,
    )
    if values:
        across = axis_title(swept.across, drawn) if swept.across else ""
        legend = "" if swept.has_rivals else swept.lines or ""
        better = "higher" if y else next(r.metrics[metric].better for r in drawn if metric in r.metrics)
        captions = Captions(name, subtitle_of(swept, lines), across, label, better, legend)
        st.vega_lite_chart(spec=benchmark_chart(lines, captions, metric, y_unit, log=log))
    else:
        notice(f"No figure of {label} here", "Choose another commit, target or figure.")
    if not lines:
        return
    show(
        "benchmark.html",
        benchmark=name,
        lines=lines,
        drawn=commits_drawn(lines),
        left_out=len(plots[y]) - len(lines),
        across=values_across(lines),
        sweep=swept,
        metric=metric,
        unit=y_unit,
        y=y,
        head=head or data.trunk.commits[-1].id,
        base=base,
        several=len(targets) > 1,
    )


def _results(data: DashboardData, name: str, target: str, metric: str, head: str, base: str) -> Sides:
    """The cases that have the metric, or had it before they failed."""
    commits = [_commit(data, name, target, head), _commit(data, name, target, base) if base else ""]
    known = {s.case for s in series_by_benchmark(data)[name] if (s.target, s.metric) == (target, metric)}
    return [
        [
            result
            for result in (benchmark_results(data, name, commit) if commit else ())
            if result.target == target and (result.case in known or metric in result.metrics)
        ]
        for commit in (commits[0], commits[1] if commits[1] != commits[0] else "")
    ]


def _commit(data: DashboardData, name: str, target: str, asked: str) -> str:
    """The commit asked for if the target ran it, or else the last before it to run most of the cases."""
    trunk, rounds = data.trunk, benchmark_rounds(data, name)[target]
    position = trunk.positions.get(asked) if asked else len(trunk.commits)
    if position is None or position in rounds:
        return asked
    earlier = [round_ for round_ in rounds if round_ < position][-_USUAL:]
    most = max(map(rounds.__getitem__, earlier), default=0)
    return next((trunk.commits[round_].id for round_ in reversed(earlier) if 2 * rounds[round_] > most), "")


def _sweep(data: DashboardData, related: Sequence[Series], results: Mapping[str, Sides]) -> Sweep:
    held = {
        key.removeprefix(_HELD): address.parameter(key) for key in st.query_params if key.startswith(_HELD)
    }
    pairs = {pair for series in related for pair in parameters_of(series.case).items()}
    for key, value in held.items():
        if value and (key, value) not in pairs:
            raise InputError(f"No case of this benchmark has {key}={value}.")
    keys = sorted({key for key, _ in pairs})
    across = address.one_of("x", keys) or None
    lines = address.one_of("lines", keys) or None
    if like := parameters_of(address.parameter("like")):
        held = {key: like.get(key, "") for key, _ in pairs} | held
    cases = sorted({result.case for result in _of_both_sides(results)})
    baselines = set(filter(data.baselines.is_baseline, cases))
    return sweep(cases, across=across, lines=lines, held=held, baselines=baselines)


def _of_both_sides(results: Mapping[str, Sides]) -> Iterator[Result]:
    for sides in results.values():
        for side in sides:
            yield from side


def _lines(
    data: DashboardData, swept: Sweep, results: Mapping[str, Sides], metric: str, unit: str, y: str
) -> list[Line]:
    def figures(side: Sequence[Result]) -> list[Figure]:
        read = reader(side, metric, unit, y, data.baselines)
        return [Figure(result, read(result)) for result in side if result.case in swept.places]

    return lines_of(swept, {target: list(map(figures, sides)) for target, sides in results.items()})
