"""Vega-Lite specifications for a series and its samples."""

from collections.abc import Sequence
from typing import Any

from tracker.history.series_view import Point, SeriesView
from tracker.history.trunk import Trunk
from tracker.model import Measurement
from tracker.report.changes import commit_words, shift_words
from tracker.report.text import printable, short_commit
from tracker.units import format_change, format_value
from tracker_dashboard.links import link
from tracker_dashboard.palette import AMBER, BLUE, GREEN, GREY, PURPLE, RED, STATUSES

Spec = dict[str, Any]

_SCALES = {
    "s": {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9},
    "B": {"GiB": 2.0**30, "MiB": 2.0**20, "KiB": 2.0**10, "B": 1.0},
}
_TICKS = 9
_MOST_SAMPLES = 300  # of each process
_MOST_MARKS = 12  # beyond this many, labels and rules would hide the data
_LEAST_RANGE = 0.02
_LONG_TAIL = 4


def _axis_unit(value: float, unit: str) -> tuple[str, float]:
    scales = list(_SCALES.get(unit, {unit: 1.0}).items())
    return next((scale for scale in scales if abs(value) >= scale[1]), scales[-1])


def _layer(rows: Sequence[Spec], mark: Spec, **encoding: Any) -> Spec:
    return {"data": {"values": rows}, "mark": mark, "encoding": encoding}


def _amount(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **more}


def history_chart(view: SeriesView, points: Sequence[Point], trunk: Trunk, first: int, last: int) -> Spec:
    """The commits at positions `first` to `last`."""
    unit, size = _axis_unit(max(abs(point.value) for point in points), view.series.unit)
    rows = [
        {
            "x": p.position,
            "y": p.value / size,
            "level": p.level / size,
            "low": p.low / size,
            "high": p.high / size,
        }
        for p in points
    ]
    ends = [row[key] for row in rows for key in ("y", "low", "high")]
    margin = max((max(ends) - min(ends)) * 0.14, abs(max(ends)) * _LEAST_RANGE / 2) or 1
    floor = min(ends) - margin
    scale = {"domain": [max(floor, 0) if min(ends) >= 0 else floor, max(ends) + margin], "nice": False}
    y = {
        "scale": scale | {"zero": False},
        "title": printable(f"{view.series.metric} ({unit})".removesuffix(" ()")),
    }
    ticks = list(range(last, first - 1, -max(1, -((first - last) // _TICKS))))
    x = _amount(
        "x",
        scale={"domain": [first - 0.5, last + 0.5], "nice": False, "zero": False},
        axis={"values": ticks, "labelExpr": "names[datum.value]", "title": None, "grid": False},
    )
    step = {"interpolate": "step-after"}
    layers = [
        _layer(
            rows,
            {"type": "area", "color": BLUE, "opacity": 0.16, **step},
            x=x,
            y=_amount("low", **y),
            y2={"field": "high"},
        ),
        _layer(
            rows, {"type": "line", "color": BLUE, "strokeWidth": 1.5, **step}, x=x, y=_amount("level", **y)
        ),
        *_marks(view, points, trunk, range(first, last + 1), x),
        _layer(
            rows,
            {"type": "circle", "color": BLUE, "opacity": 0.9, "size": 42 if len(rows) <= 150 else 12},
            x=x,
            y=_amount("y", **y),
        ),
        _commit_columns(view, points, trunk, range(first, last + 1), x),
    ]
    names = {str(tick): printable(short_commit(trunk.commits[tick].id))[:20] for tick in ticks}
    return {"height": 340, "params": [{"name": "names", "value": names}], "layer": layers}


def _marks(view: SeriesView, points: Sequence[Point], trunk: Trunk, shown: range, x: Spec) -> list[Spec]:
    layers = []
    for verdict, colour in (("regressed", RED), ("improved", GREEN), ("changed", GREY)):
        sign = STATUSES[verdict].sign if verdict in STATUSES else ""
        rows = [
            {"x": position, "text": f"{sign} {format_change(c.change)}{' drift' * (c.kind == 'drift')}"}
            for c in view.changes
            if c.verdict == verdict and (position := trunk.positions.get(c.commit, -1)) in shown
        ]
        label = {"type": "text", "color": colour, "fontWeight": 600, "fontSize": 13}
        # A regression and its fix may be neighbours, so their labels go on different lines.
        label |= {"dy": -10} if verdict == "regressed" else {"dy": 12, "dx": 5, "align": "left"}
        layers.append(_layer(rows, {"type": "rule", "color": colour, "strokeWidth": 1.5}, x=x))
        layers.append(_layer(rows[-_MOST_MARKS:], label, x=x, y={"value": 0}, text={"field": "text"}))
    shifts = [{"x": point.position} for point in points if point.shifts]
    if len(shifts) <= _MOST_MARKS:
        layers.append(_layer(shifts, {"type": "rule", "color": GREY, "strokeDash": [3, 4]}, x=x))
    diamond = {"type": "point", "shape": "diamond", "filled": True, "color": GREY, "size": 70}
    layers.append(_layer(shifts, diamond, x=x, y={"value": 8}))
    mishaps = [mishap for mishap in view.mishaps if mishap.position in shown]
    for status, colour, own in (
        ("new_failure", PURPLE, [m for m in mishaps if m.outcome.is_failure]),
        ("flaky", AMBER, [m for m in mishaps if m.flaky]),
        ("missing", GREY, [m for m in mishaps if m.outcome.is_absence]),
    ):
        mark = {"type": "text", "text": STATUSES[status].sign, "color": colour, "fontSize": 17, "dy": -11}
        rows = [{"x": mishap.position} for mishap in own]
        layers.append(_layer(rows, mark | {"fontWeight": 700}, x=x, y={"value": "height"}))
    return [layer for layer in layers if layer["data"]["values"]]


def _commit_columns(view: SeriesView, points: Sequence[Point], trunk: Trunk, shown: range, x: Spec) -> Spec:
    """A clear column over each commit, which is far easier to hit than a dot."""
    told: dict[int, list[str]] = {}
    for point in points:
        told.setdefault(point.position, []).append(format_value(point.value, view.series.unit))
        told[point.position] += map(shift_words, point.shifts)
    for mishap in view.mishaps:
        if mishap.position in shown:
            told.setdefault(mishap.position, []).append("flaky" if mishap.flaky else mishap.outcome)
    rows = [
        {
            "x": position - 0.5,
            "end": position + 0.5,
            "link": link("commit", id=trunk.commits[position].id),  # followed by links.js
            "Commit": printable(commit_words(trunk.commits[position].id, trunk)),
            "Result": printable("; ".join(words)),
        }
        for position, words in told.items()
    ]
    hover = {"type": "point", "fields": ["link"], "on": "pointerover", "clear": "pointerout"}
    return _layer(
        rows,
        {"type": "rect", "color": GREY, "cursor": "pointer"},
        x=x,
        x2={"field": "end"},
        fillOpacity={"condition": {"param": "hover", "empty": False, "value": 0.16}, "value": 0.001},
        tooltip=[{"field": "Commit"}, {"field": "Result"}],
    ) | {"params": [{"name": "hover", "select": hover}]}


def samples_chart(measurements: Sequence[Measurement]) -> Spec:
    """A row for each process: its samples, and the figure that it reported."""
    unit, size = _axis_unit(measurements[0].value, measurements[0].unit)
    samples: list[Spec] = []
    figures: list[Spec] = []
    for number, found in enumerate(measurements, 1):
        row: Spec = {"process": f"process {number}"}
        thinned = found.samples[:: 1 + len(found.samples) // _MOST_SAMPLES]
        samples += [row | {"x": sample / size} for sample in thinned]
        figures.append(row | {"x": found.value / size, "Figure": format_value(found.value, found.unit)})
    values = [row["x"] for row in samples + figures]
    stretched = 0 < _LONG_TAIL * min(values) < max(values)  # a few stalls would squeeze all the rest
    scale = {"type": "log" if stretched else "linear", "zero": False, "nice": False, "padding": 24}
    title = printable(f"{unit}, on a logarithmic scale" if stretched else unit)
    place = {
        "x": _amount("x", scale=scale, title=title, axis={"tickCount": 8}),
        "y": {"field": "process", "type": "nominal", "sort": None, "title": None},
    }
    figure = {"type": "point", "shape": "diamond", "filled": True, "size": 130, "color": AMBER, "opacity": 1}
    return {
        "height": 70 + 30 * len(measurements),
        "layer": [
            _layer(
                samples,
                {"type": "tick", "color": BLUE, "opacity": 0.6, "size": 18, "thickness": 1.5},
                **place,
            ),
            _layer(figures, figure, tooltip=[{"field": "Figure"}], **place),
        ],
    }
