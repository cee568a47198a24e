"""The lines of a benchmark's plot, and their Vega-Lite specification."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import NamedTuple

from tracker.baselines import Baselines
from tracker.case_names import is_number
from tracker.commit_ids import short_commit
from tracker.measure.throughput import throughput_of
from tracker.model.details import Details
from tracker.natural_order import natural_order
from tracker.output.text import printable
from tracker.project.results import Result
from tracker.units import display_unit, format_value
from tracker_dashboard.links import link
from tracker_dashboard.palette import GREY, LINES
from tracker_dashboard.scales import Scale, fit
from tracker_dashboard.sweep import Sweep
from tracker_dashboard.vega import Spec, amount, axis_spec, layer, scale_spec

# What can go up the side, other than the metric itself: its name in an address, its title and its unit.
DERIVED = {"flops": ("TFLOP/s", "TFLOP/s"), "bytes": ("GB/s", "GB/s"), "speedup": ("speed-up", "×")}

_SHAPES = {"circle": "●", "square": "■", "triangle-up": "▲", "diamond": "◆", "triangle-down": "▼"}
_GEOMETRIC = 8  # sizes that span this factor get a logarithmic axis
_MOST_TICKS = 24


class Figure(NamedTuple):
    result: Result
    value: float | None  # None where the case failed, or has no such figure


@dataclass(frozen=True)
class Line:
    name: str
    target: str
    colour: str
    shape: str
    head: Mapping[str, Figure]  # by the value across
    base: Mapping[str, Figure]

    @property
    def sign(self) -> str:
        return _SHAPES[self.shape]


Reader = Callable[[Result], float | None]


def title_of(y: str, metric: str, unit: str) -> tuple[str, str]:
    """The name and the unit of what goes up the side."""
    if y == "speedup" and not (unit == "s" or unit.endswith("/s")):
        return f"gain in {metric}", DERIVED[y][1]
    return DERIVED.get(y, (metric, unit))


def reader(results: Sequence[Result], metric: str, unit: str, y: str, baselines: Baselines) -> Reader:
    """Gives each result's height in the plot. The results are those of one target at one commit."""
    measured = {r.case: found for r in results if (found := r.metrics.get(metric)) and found.unit == unit}

    def read(result: Result) -> float | None:
        if not (own := measured.get(result.case)):
            return None
        if y == "speedup":
            name = result.case if baselines.is_baseline(result.case) else None
            other = measured.get(name or baselines.baseline_of(result.case, measured) or "")
            if not (other and own.better and min(own.value, other.value) > 0):
                return None
            return other.value / own.value if own.better == "lower" else own.value / other.value
        if y in DERIVED:
            work = Details({key: text for key, text in result.passes[-1].details.items() if key == y})
            is_time = unit == "s" and metric != "compile_time"
            return rate.value if is_time and (rate := throughput_of(own.value, work, result.target)) else None
        return own.value

    return read


def lines_of(sweep: Sweep, figures: Mapping[str, Sequence[Sequence[Figure]]]) -> list[Line]:
    """`figures` has, for each target, those of the head and those of the base."""
    lines, styles = [], zip(cycle(LINES), cycle(_SHAPES))
    for target, sides in figures.items():
        named: dict[str, tuple[dict[str, Figure], ...]] = {}
        for side, own in enumerate(sides):
            for figure in own:
                if figure.result.case in sweep.places:
                    name, across = sweep.places[figure.result.case]
                    named.setdefault(name, ({}, {}))[side][across] = figure
        lines += [
            Line(name, target, *next(styles), *named[name]) for name in sorted(named, key=natural_order)
        ]
    return lines


def values_across(lines: Sequence[Line]) -> list[str]:
    values = {across for line in lines for across in (*line.head, *line.base)}
    return sorted(values, key=float) if all(map(is_number, values)) else sorted(values, key=natural_order)


def heights(lines: Sequence[Line]) -> list[float]:
    figures = (figure for line in lines for side in (line.head, line.base) for figure in side.values())
    return [figure.value for figure in figures if figure.value is not None]


def benchmark_chart(
    lines: Sequence[Line], across: str, metric: str, title: str, unit: str, *, log: bool
) -> Spec:
    values, is_ratio = heights(lines), unit == DERIVED["speedup"][1]
    scale = fit(values, [1.0] * is_ratio, log=True) if log else _from_zero([*values, *[1.0] * is_ratio])
    size, shown_unit = display_unit(min(values) if log else max(map(abs, values)), unit)
    y = amount("y", scale=scale_spec(scale, size), axis=axis_spec(scale, size, 6))
    y["title"] = printable(title if title == unit or not unit else f"{title} ({shown_unit})")
    order = values_across(lines)
    x = _x_axis(order) | {"title": printable(across) or None}
    layers = [layer([{"y": 1}], {"type": "rule", "color": GREY}, y=y)] * is_ratio
    for line in lines:
        for side, is_head in ((line.base, False), (line.head, True)):
            rows = [
                {"x": float(at) if x["type"] == "quantitative" else printable(at), "y": None}
                | _facts(side[at], metric, unit, size)
                for at in order
                if at in side
            ]
            style = {"color": line.colour, "opacity": 1 if is_head else 0.65}
            stroke = {
                "type": "line",
                "strokeWidth": 2 if is_head else 1.5,
                "strokeDash": [] if is_head else [4, 4],
            }
            point = {"type": "point", "shape": line.shape, "filled": is_head, "size": 70, "cursor": "pointer"}
            tooltip = [{"field": name} for name in ("Case", "Commit", "Figure")]
            if drawn := [row for row in rows if row["y"] is not None]:
                layers += [
                    layer(rows, style | stroke, x=x, y=y),
                    layer(drawn, style | point, x=x, y=y, tooltip=tooltip),
                ]
    return {"height": 400, "layer": layers}


def _from_zero(values: Sequence[float]) -> Scale:
    return Scale(min(0, min(values) * 1.06), max(0, max(values) * 1.06) or 1)


def _facts(figure: Figure, metric: str, unit: str, size: float) -> Spec:
    result, value = figure
    if value is None:
        return {}
    return {
        "y": value / size,
        "Case": printable(f"{result.case} on {result.target}"),
        "Commit": printable(short_commit(result.commit)),
        "Figure": printable(format_value(value, unit)),
        "link": link("series", case=result.case, target=result.target, metric=metric),  # followed by links.js
    }


def _x_axis(order: Sequence[str]) -> Spec:
    if not (order[1:] and all(map(is_number, order))):
        names = {"domain": list(map(printable, order))}
        return {
            "field": "x",
            "type": "ordinal",
            "scale": names,
            "axis": {"labelAngle": 0 if len(order) <= 4 else -30},
        }
    numbers = list(map(float, order))
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    is_log = 0 < _GEOMETRIC * numbers[0] <= numbers[-1] and max(steps) >= 4 * min(steps)
    scale = {"nice": False, "padding": 20} | ({"type": "log"} if is_log else {"zero": False})
    axis: Spec = {
        "labelExpr": "'' + datum.value",
        "labelOverlap": "greedy",
        "labelSeparation": 6,
        "grid": False,
    }
    return amount("x", scale=scale, axis=axis | ({"values": numbers} if len(numbers) <= _MOST_TICKS else {}))
