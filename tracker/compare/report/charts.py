"""The geometry of the page's pictures: intervals, and curves over a benchmark's shapes."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tracker.model.comparison import Difference
from tracker.names.case_names import is_number, parameters_of
from tracker.units import format_number, format_speedup, format_value

WIDTH, HEIGHT = 460, 240
LEFT, RIGHT, TOP, BOTTOM = 72, 440, 12, 204
BAR_WIDTH = 160
_MOST_CURVES, _MOST_TICKS = 6, 6


class Bar(NamedTuple):
    """Distances from the left. No change lies in the middle."""

    change: float
    low: float
    high: float
    threshold: float  # half the width of the band in which a change does not matter


class Point(NamedTuple):
    x: float
    y: float
    text: str


@dataclass(frozen=True)
class Curve:
    label: str
    base: list[Point]
    head: list[Point]


@dataclass(frozen=True)
class Chart:
    title: str
    axis: str
    curves: list[Curve]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def bars(differences: Sequence[Difference]) -> list[Bar | None]:
    """On one logarithmic scale, so that half and double are equally far from the middle."""

    def size(change: float) -> float:
        return math.log1p(max(change, -0.999))

    reach = 1.2 * max((max(abs(size(d.change or 0)), 2 * size(d.threshold)) for d in differences), default=0)

    def place(change: float) -> float:
        return round(BAR_WIDTH / 2 * (1 + max(-1.0, min(1.0, size(change) / (reach or 1)))), 1)

    return [
        None
        if d.change is None
        else Bar(
            place(d.change),
            place(d.change if d.low is None else d.low),
            place(d.change if d.high is None else d.high),
            place(d.threshold) - BAR_WIDTH / 2,
        )
        for d in differences
    ]


def charts(differences: Sequence[Difference]) -> list[Chart]:
    """Takes one metric of one benchmark. Empty unless a numeric parameter has several values."""
    parameters = {d.case: parameters_of(d.case) for d in differences}
    values: dict[str, set[str]] = defaultdict(set)
    for of_case in parameters.values():
        for key, value in of_case.items():
            values[key].add(value)
    numeric = [key for key, texts in values.items() if len(texts) > 1 and all(map(is_number, texts))]
    if not numeric:
        return []
    axis = max(numeric, key=lambda key: len(values[key]))
    lines: dict[str, list[tuple[float, Difference]]] = defaultdict(list)
    for found in differences:
        if axis in (of_case := parameters[found.case]):
            label = ", ".join(f"{k}={v}" for k, v in of_case.items() if k != axis and len(values[k]) > 1)
            lines[label].append((float(of_case[axis]), found))
    labels, first = sorted(lines), differences[0]
    drawn = []
    for start in range(0, len(labels), _MOST_CURVES):
        some = {name: sorted(lines[name], key=lambda at: at[0]) for name in labels[start:][:_MOST_CURVES]}
        drawn += [
            _chart(
                first.metric, axis, some, lambda d: (d.base, d.head), lambda v: format_value(v, first.unit)
            ),
            _chart("speed-up", axis, some, lambda d: (d.base_speedup, d.speedup), format_speedup),
        ]
    return [chart for chart in drawn if chart]


def _chart(
    title: str,
    axis: str,
    lines: dict[str, list[tuple[float, Difference]]],
    sides_of: Callable[[Difference], tuple[float | None, float | None]],
    spell: Callable[[float], str],
) -> Chart | None:
    points = []
    for line in lines.values():
        for x, difference in line:
            points += [(x, y) for y in sides_of(difference) if y is not None]
    xs, ys = sorted({x for x, _ in points}), sorted({y for _, y in points})
    if len(xs) < 2:
        return None
    across, up = _Scale(xs[0], xs[-1], LEFT + 8, RIGHT), _Scale(ys[0], ys[-1], BOTTOM - 8, TOP)
    curves = []
    for label, of_line in lines.items():
        base, head = (
            [
                Point(across.place(x), up.place(y), f"{d.case}: {spell(y)}")
                for x, d in of_line
                if (y := sides_of(d)[side]) is not None
            ]
            for side in (0, 1)
        )
        curves.append(Curve(label, base, head))
    x_ticks: list[tuple[float, str]] = []
    for x in xs:
        if not x_ticks or across.place(x) - x_ticks[-1][0] >= (RIGHT - LEFT) / (_MOST_TICKS + 1):
            x_ticks.append((across.place(x), format_number(x)))
    return Chart(title, axis, curves, x_ticks, [(up.place(y), spell(y)) for y in up.ticks()])


@dataclass(frozen=True)
class _Scale:
    """Logarithmic where the values span a factor of eight, as shapes usually do."""

    least: float
    most: float
    start: float
    end: float

    @property
    def _is_logarithmic(self) -> bool:
        return 0 < 8 * self.least <= self.most

    def place(self, value: float) -> float:
        least, most, at = (math.log(v) if self._is_logarithmic else v for v in (self.least, self.most, value))
        return round(self.start + (self.end - self.start) * ((at - least) / (most - least or 1)), 1)

    def ticks(self) -> set[float]:
        shares = (0, 1 / 3, 2 / 3, 1)
        if self._is_logarithmic:
            return {self.least * (self.most / self.least) ** share for share in shares}
        return {self.least + (self.most - self.least) * share for share in shares}
