"""The lines of a benchmark's plot, and their Vega-Lite specification."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import NamedTuple

from tracker.baselines import Baselines
from tracker.measure.throughput import throughput_of
from tracker.model.details import Details
from tracker.names.case_names import is_number
from tracker.names.commit_ids import short_commit
from tracker.names.natural_order import natural_order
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
_SUBTITLE_WIDTH = 52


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
        if not (figure := measured.get(result.case)):
            return None
        if y == "speedup":
            name = result.case if baselines.is_baseline(result.case) else None
            other = measured.get(name or baselines.baseline_of(result.case, measured) or "")
            if not (other and figure.better and min(figure.value, other.value) > 0):
                return None
            return other.value / figure.value if figure.better == "lower" else figure.value / other.value
        if y in DERIVED:
            work = Details({key: text for key, text in result.passes[-1].details.items() if key == y})
            is_time = unit == "s" and metric != "compile_time"
            return (
                rate.value if is_time and (rate := throughput_of(figure.value, work, result.target)) else None
            )
        return figure.value

    return read


def lines_of(sweep: Sweep, figures: Mapping[str, Sequence[Sequence[Figure]]]) -> list[Line]:
    """`figures` has, for each target, those of the head and those of the base."""
    lines, styles = [], zip(cycle(LINES), cycle(_SHAPES))
    for target, sides in figures.items():
        named: dict[str, tuple[dict[str, Figure], ...]] = {}
        for side, of_side in enumerate(sides):
            for figure in of_side:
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
    figures = []
    for line in lines:
        figures += [*line.head.values(), *line.base.values()]
    return [figure.value for figure in figures if figure.value is not None]


class Captions(NamedTuple):
    """A saved picture has no page around it, so all that explains it is drawn in the chart."""

    title: str
    subtitle: list[str]
    across: str
    up: str
    better: str  # lower, higher, or empty
    legend: str


def line_names(lines: Sequence[Line]) -> list[str]:
    """With one target, the subtitle names that."""
    has_targets = len({line.target for line in lines}) > 1
    names = []
    for line in lines:
        if line.name and has_targets:
            names.append(printable(f"{line.name} on {line.target}"))
        else:
            names.append(printable(line.name or line.target))
    return names


def commits_drawn(lines: Sequence[Line]) -> dict[str, tuple[str, str]]:
    """For each target, the commit of its solid lines and that of its dashed ones. Either may be empty."""
    commits: dict[str, tuple[str, str]] = {}
    for line in lines:
        head, base = commits.get(line.target, ("", ""))
        head = next((figure.result.commit for figure in line.head.values()), head)
        base = next((figure.result.commit for figure in line.base.values()), base)
        commits[line.target] = head, base
    return commits


def subtitle_of(sweep: Sweep, lines: Sequence[Line]) -> list[str]:
    """What is held still, and where the figures are from. Its lines are short enough for a phone."""
    targets_at: dict[tuple[str, str], list[str]] = {}
    for target, commits in commits_drawn(lines).items():
        targets_at.setdefault(commits, []).append(target)
    facts = [", ".join(f"{held.key}={held.chosen}".removeprefix("=") for held in sweep.held if held.chosen)]
    for (head, base), targets in targets_at.items():
        places = []
        if head:
            places.append(f"at {short_commit(head)}")
        if base:
            places.append(f"dashed at {short_commit(base)}")
        facts.append(f"{', '.join(targets)} {'; '.join(places)}")
    return [line for fact in facts for line in textwrap.wrap(printable(fact), _SUBTITLE_WIDTH)]


def benchmark_chart(lines: Sequence[Line], captions: Captions, metric: str, unit: str, *, log: bool) -> Spec:
    values, is_ratio = heights(lines), unit == DERIVED["speedup"][1]
    scale = fit(values, [1.0] * is_ratio, log=True) if log else _from_zero([*values, *[1.0] * is_ratio])
    size, shown_unit = display_unit(min(values) if log else max(map(abs, values)), unit)
    y = amount("y", scale=scale_spec(scale, size), axis=axis_spec(scale, size, 6))
    y["title"] = printable(
        captions.up if captions.up == unit or not unit else f"{captions.up} ({shown_unit})"
    )
    if captions.better:
        y["title"] += f", {captions.better} is better"
    order = values_across(lines)
    x = _x_axis(order) | {"title": printable(captions.across) or None}
    names = line_names(lines)
    legend = _legend(names, captions.legend)
    colour = {"field": "Line", "scale": {"domain": names, "range": [line.colour for line in lines]}} | legend
    shape = {"field": "Line", "scale": {"domain": names, "range": [line.shape for line in lines]}} | legend
    layers = [layer([{"y": 1}], {"type": "rule", "color": GREY}, y=y)] * is_ratio
    for name, line in zip(names, lines, strict=True):
        for side, is_head in ((line.base, False), (line.head, True)):
            rows = [
                {"x": float(at) if x["type"] == "quantitative" else printable(at), "y": None, "Line": name}
                | _facts(side[at], metric, unit, size)
                for at in order
                if at in side
            ]
            stroke = {"type": "line", "color": line.colour, "strokeWidth": 2}
            point = {"type": "point", "filled": True, "size": 70, "cursor": "pointer", "opacity": 1}
            if not is_head:
                stroke |= {"strokeWidth": 1.5, "strokeDash": [4, 4], "opacity": 0.65}
                point |= {"size": 35, "fillOpacity": 0.5}
            tooltip = [{"field": name} for name in ("Case", "Commit", "Figure")]
            if drawn := [row for row in rows if row["y"] is not None]:
                layers.append(layer(rows, stroke, x=x, y=y))
                layers.append(layer(drawn, point, x=x, y=y, color=colour, shape=shape, tooltip=tooltip))
    title: Spec = {"text": printable(captions.title), "subtitle": captions.subtitle, "anchor": "start"}
    title |= {"fontSize": 17, "subtitleFontSize": 13, "subtitleColor": GREY, "limit": {"expr": "width"}}
    height = 460 + 16 * len(captions.subtitle) + 8 * len(names)
    margins = dict.fromkeys(("left", "top", "right", "bottom"), 12)
    return {"height": height, "title": title, "layer": layers, "padding": margins}


def _legend(names: Sequence[str], title: str) -> Spec:
    """Under the plot, in as many columns as its width has room for."""
    column = 40 + 7 * max(map(len, names))  # pixels
    columns = {"expr": f"max(1, floor(width / {column}))"}
    legend = {"orient": "bottom", "direction": "horizontal", "columns": columns, "labelLimit": 300}
    legend |= {"symbolSize": 90, "symbolOpacity": 1, "labelFontSize": 13, "title": printable(title) or None}
    return {"type": "nominal", "legend": legend}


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
