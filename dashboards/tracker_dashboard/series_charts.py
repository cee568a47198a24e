"""Vega-Lite specifications for a series, the figures beside it, and its samples."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from tracker.history.report.changes import commit_words, shift_words
from tracker.history.series_view import Point, SeriesView
from tracker.model.facts import Measurement
from tracker.names.commit_ids import short_commit
from tracker.output.text import printable
from tracker.project.trunk import Trunk
from tracker.units import display_unit, format_value
from tracker_dashboard.links import link
from tracker_dashboard.palette import AMBER, BLUE, GREEN, GREY, PURPLE, RED, STATUSES, TEAL
from tracker_dashboard.scales import Scale, fit
from tracker_dashboard.vega import Spec, amount, axis_spec, layer, scale_spec
from tracker_dashboard.window import Window
from tracker_dashboard.wording import VERDICT_WORDS, change_text

_TICKS = 9
_MOST_SAMPLES = 300  # of each process
_MOST_MARKS = 12  # beyond this many, labels and rules would hide the data
_LONG_TAIL = 4
_HEADROOM = 1.15
_AXIS_WIDTH = 52  # the same in every chart, so that their commits line up


def history_chart(
    view: SeriesView, points: Sequence[Point], window: Window, trunk: Trunk, *, log: bool
) -> Spec:
    unit = view.series.unit
    banded = [(point, point.band) for point in points if point.band]
    values = [(point.position, point.value) for point in points]
    heights = [point.value for point in points]
    band_ends = [end for _, band in banded for end in band]
    scale = fit(heights, band_ends, log=log)
    size, y = _y_axis(scale, heights, view.series.metric, unit, ticks=6)
    x, names = _x_axis(window, trunk)
    levels = [
        {"x": point.position}
        | {key: scale.pinned(at) / size for key, at in (("level", point.level), ("low", low), ("high", high))}
        for point, (low, high) in banded
    ]
    style = {"interpolate": "step-after", "color": BLUE}
    words: dict[int, list[str]] = {}
    for point in points:
        words.setdefault(point.position, []).append(format_value(point.value, unit))
        words[point.position] += ["other GPU code"] * point.code_changed
        words[point.position] += map(shift_words, point.shifts)
    for failed in view.failed_points:
        words.setdefault(failed.position, []).append("flaky" if failed.flaky else failed.outcome)
    layers = [
        layer(
            levels, style | {"type": "area", "opacity": 0.16}, x=x, y=amount("low", **y), y2={"field": "high"}
        ),
        layer(levels, style | {"type": "line", "strokeWidth": 1.5}, x=x, y=amount("level", **y)),
        *_change_marks(view, window, trunk, x),
        *_event_marks(view, points, window, x),
        *_dots(values, scale, size, unit, x, y),
        _commit_columns(words, window, trunk, x),
    ]
    return {"height": 340, "params": [names], "layer": [layer for layer in layers if layer["data"]["values"]]}


def side_chart(title: str, unit: str, by_position: Mapping[int, float], window: Window, trunk: Trunk) -> Spec:
    """A low chart that goes under the history, over the same commits. It starts at zero."""
    values = list(by_position.items())
    highest = fit(list(by_position.values())).high
    scale = Scale(0, highest * _HEADROOM)
    size, y = _y_axis(scale, list(by_position.values()), title, unit, ticks=3)
    x, names = _x_axis(window, trunk)
    words = {position: [f"{title} {format_value(value, unit)}"] for position, value in values}
    layers = [*_dots(values, scale, size, unit, x, y), _commit_columns(words, window, trunk, x)]
    return {"height": 150, "params": [names], "layer": [layer for layer in layers if layer["data"]["values"]]}


def _y_axis(scale: Scale, values: Sequence[float], name: str, unit: str, ticks: int) -> tuple[float, Spec]:
    """The size of the axis' unit, and its encoding."""
    largest = max(abs(scale.pinned(value)) for value in values)
    size, unit = display_unit(min(values) if scale.is_log else largest, unit) if largest else (1, unit)
    axis = axis_spec(scale, size, ticks) | {"minExtent": _AXIS_WIDTH, "maxExtent": _AXIS_WIDTH}
    title = printable(f"{name} ({unit})".removesuffix(" ()"))
    return size, {"scale": scale_spec(scale, size), "axis": axis, "title": title}


def _edges(window: Window) -> list[float]:
    """Between each two measured commits, and beyond the first and the last."""
    shown = window.positions
    margin = max(0.5, (shown[-1] - shown[0]) / len(shown) / 2)
    return [shown[0] - margin, *((one + other) / 2 for one, other in pairwise(shown)), shown[-1] + margin]


def _x_axis(window: Window, trunk: Trunk) -> tuple[Spec, Spec]:
    """The encoding, and the parameter that holds its labels."""
    shown, edges = window.positions, _edges(window)
    ticks = [shown[-1]]
    for position in reversed(shown):
        if ticks[-1] - position >= (edges[-1] - edges[0]) / _TICKS:
            ticks.append(position)
    axis: Spec = {"values": ticks[::-1], "labelExpr": "names[datum.value]", "title": None, "grid": False}
    axis |= {"labelOverlap": "parity", "labelSeparation": 8, "labelFlush": 30, "ticks": True}
    x = amount("x", scale={"domain": [edges[0], edges[-1]], "nice": False, "zero": False}, axis=axis)
    names = {str(tick): printable(short_commit(trunk.commits[tick].id))[:20] for tick in ticks}
    return x, {"name": "names", "value": names}


def _dots(
    values: Sequence[tuple[int, float]], scale: Scale, size: float, unit: str, x: Spec, y: Spec
) -> list[Spec]:
    """A value beyond the axis is an arrowhead at its edge, with the figure beside it."""
    place, layers = {"x": x, "y": amount("y", **y)}, []
    middle = sum(x["scale"]["domain"]) / 2
    for edge, shape, shift in ((scale.high, "triangle-up", 14), (scale.low, "triangle-down", -12)):
        rows = [
            {"x": position, "y": edge / size, "text": format_value(value, unit)}
            for position, value in values
            if value != edge == scale.pinned(value)
        ]
        mark = {"type": "point", "shape": shape, "filled": True, "size": 90, "color": BLUE, "opacity": 1}
        label = {"type": "text", "color": BLUE, "fontSize": 12, "dy": shift, "align": _inward(middle)}
        layers += [layer(rows, mark, **place), layer(rows[-4:], label, text={"field": "text"}, **place)]
    rows = [{"x": position, "y": value / size} for position, value in values if value == scale.pinned(value)]
    dot = {"type": "circle", "color": BLUE, "opacity": 0.9, "size": 42 if len(rows) <= 150 else 12}
    return [*layers, layer(rows, dot, **place)]


def _inward(middle: float) -> Spec:
    """Aligns a label so that it stays within the chart."""
    return {"expr": f"datum.x > {middle} ? 'right' : 'left'"}


def _change_marks(view: SeriesView, window: Window, trunk: Trunk, x: Spec) -> list[Spec]:
    layers = []
    # A regression and its fix may be neighbours, so their labels go on different lines.
    for verdict, colour, shift in (("regressed", RED, -10), ("improved", GREEN, -25), ("changed", GREY, -10)):
        word = VERDICT_WORDS[verdict]
        rows = [
            {"x": position, "text": f"{change_text(c.change)} ({word}{', drift' * (c.kind == 'drift')})"}
            for c in view.changes
            if c.verdict == verdict and window.holds(position := trunk.positions.get(c.commit, -1))
        ]
        label = {"type": "text", "color": colour, "fontWeight": 600, "fontSize": 13, "dy": shift}
        label["align"] = _inward(sum(x["scale"]["domain"]) / 2)
        layers.append(layer(rows, {"type": "rule", "color": colour, "strokeWidth": 1.5}, x=x))
        layers.append(layer(_spaced(rows, x), label, x=x, y={"value": 0}, text={"field": "text"}))
    return layers


def _spaced(rows: Sequence[Spec], x: Spec) -> list[Spec]:
    """Leaves out the labels that would run into a newer one."""
    first, last = x["scale"]["domain"]
    kept: list[Spec] = []
    for row in reversed(rows):
        if not kept or kept[-1]["x"] - row["x"] > (last - first) / 4:
            kept.append(row)
    return kept


def _event_marks(view: SeriesView, points: Sequence[Point], window: Window, x: Spec) -> list[Spec]:
    layers = []
    for rows, shape, colour, height in (
        ([{"x": point.position} for point in points if point.code_changed], "square", TEAL, 8),
        ([{"x": point.position} for point in points if point.shifts], "diamond", GREY, 22),
    ):
        if len(rows) <= _MOST_MARKS:
            layers.append(layer(rows, {"type": "rule", "color": colour, "strokeDash": [3, 4]}, x=x))
        mark = {"type": "point", "shape": shape, "filled": True, "color": colour, "size": 80, "opacity": 1}
        layers.append(layer(rows, mark, x=x, y={"value": height}))
    failed_points = [failed for failed in view.failed_points if window.holds(failed.position)]
    for status, colour, marked in (
        ("new_failure", PURPLE, [m for m in failed_points if m.outcome.is_failure]),
        ("flaky", AMBER, [m for m in failed_points if m.flaky]),
        ("missing", GREY, [m for m in failed_points if m.outcome.is_absence]),
        ("skipped", GREY, [m for m in failed_points if m.outcome == "skipped"]),
    ):
        mark = {"type": "text", "text": STATUSES[status].sign, "color": colour, "fontSize": 17, "dy": -11}
        rows = [{"x": failed.position} for failed in marked]
        layers.append(layer(rows, mark | {"fontWeight": 700}, x=x, y={"value": "height"}))
    return layers


def _commit_columns(words: Mapping[int, Sequence[str]], window: Window, trunk: Trunk, x: Spec) -> Spec:
    """A transparent column over each commit, which is far easier to click than a dot. See links.js."""
    rows = [
        {
            "x": start,
            "end": end,
            "link": link("commit", id=trunk.commits[position].id),
            "zoom": trunk.commits[position].id,
            "Commit": printable(commit_words(trunk.commits[position].id, trunk)),
            "Result": printable("; ".join(words.get(position, ["none"]))),
        }
        for position, (start, end) in zip(window.positions, pairwise(_edges(window)), strict=True)
    ]
    hover = {"type": "point", "fields": ["link"], "on": "pointerover", "clear": "pointerout"}
    return layer(
        rows,
        {"type": "rect", "color": GREY, "cursor": "pointer"},
        x=x,
        x2={"field": "end"},
        fillOpacity={"condition": {"param": "hover", "empty": False, "value": 0.16}, "value": 0.001},
        tooltip=[{"field": "Commit"}, {"field": "Result"}],
    ) | {"params": [{"name": "hover", "select": hover}]}


def samples_chart(measurements: Sequence[Measurement]) -> Spec:
    """A row for each process: its samples, and the value that it reported."""
    size, unit = display_unit(measurements[0].value, measurements[0].unit)
    samples: list[Spec] = []
    reported: list[Spec] = []
    for number, found in enumerate(measurements, 1):
        row: Spec = {"process": f"process {number}"}
        thinned = found.samples[:: 1 + len(found.samples) // _MOST_SAMPLES]
        samples += [row | {"x": sample / size} for sample in thinned]
        reported.append(row | {"x": found.value / size, "Figure": format_value(found.value, found.unit)})
    values = [row["x"] for row in samples + reported]
    stretched = 0 < _LONG_TAIL * min(values) < max(values)  # a few stalls would squeeze all the rest
    scale = {"nice": False, "padding": 24} | ({"type": "log"} if stretched else {"zero": False})
    title = printable(f"{unit}, on a logarithmic scale" if stretched else unit)
    place = {
        "x": amount("x", scale=scale, title=title, axis={"tickCount": 8}),
        "y": {"field": "process", "type": "nominal", "sort": None, "title": None},
    }
    diamond = {"type": "point", "shape": "diamond", "filled": True, "size": 130, "color": AMBER, "opacity": 1}
    return {
        "height": 70 + 30 * len(measurements),
        "layer": [
            layer(
                samples,
                {"type": "tick", "color": BLUE, "opacity": 0.6, "size": 18, "thickness": 1.5},
                **place,
            ),
            layer(reported, diamond, tooltip=[{"field": "Figure"}], **place),
        ],
    }
