"""Lays out the small pictures that are drawn without a chart library: sparklines and heat maps."""

import base64
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from tracker.history.series_view import SeriesView
from tracker.names.case_names import is_number
from tracker.names.natural_order import natural_order
from tracker_dashboard.plot_names import parameters_of
from tracker_dashboard.rendering import render
from tracker_dashboard.scales import without_strays

_WIDTH, _HEIGHT, _MARGIN = 180, 44, 5
SPARK_POINTS = 60
_LEAST_RANGE = 0.04  # of the level, so that a steady series looks flat
_MOST_COLUMNS = 8


def sparkline(view: SeriesView | None, since: int | None = None) -> str:
    """A `data:` URL of a picture of the newest points, or of those around the position `since`."""
    if view is None:
        return ""
    later = [point for point in view.points if since is not None and point.position >= since]
    left_out = max(len(later) - SPARK_POINTS // 2, 0)
    points = view.points[: len(view.points) - left_out][-SPARK_POINTS:]
    first = points[0].position
    last = max([points[-1].position, *(failed.position for failed in view.failed_points if not left_out)])
    values = without_strays([point.value for point in points], [point.level for point in points])
    middle = (max(values) + min(values)) / 2
    reach = max(max(values) - min(values), abs(middle) * _LEAST_RANGE) or 1

    def x(position: int) -> float:
        return round(_MARGIN + (position - first) / (last - first or 1) * (_WIDTH - 2 * _MARGIN), 1)

    def y(value: float) -> float:
        return round(
            min(max(_HEIGHT / 2 - (value - middle) / reach * (_HEIGHT - 2 * _MARGIN), 0), _HEIGHT), 1
        )

    picture = render(
        "sparkline.svg",
        width=_WIDTH,
        height=_HEIGHT,
        line=[(x(point.position), y(point.value)) for point in points],
        failures=[
            x(m.position) for m in view.failed_points if m.outcome.is_failure and first <= m.position <= last
        ],
        mark=x(since) if since is not None and first <= since <= last else None,
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.encode()).decode()}"


@dataclass(frozen=True)
class ShapeMap:
    """One benchmark's cases, with one parameter across and the others down."""

    across: str
    columns: Sequence[str]
    rows: dict[str, dict[str, str]]  # the case, by row and column

    @property
    def wraps(self) -> bool:
        return len(self.columns) > _MOST_COLUMNS


def shape_map(cases: Iterable[str]) -> ShapeMap:
    parsed = {case: parameters_of(case) for case in cases}
    keys = dict.fromkeys(key for parameters in parsed.values() for key in parameters)
    values = {key: {parameters.get(key, "") for parameters in parsed.values()} for key in keys}
    varying = [key for key in keys if len(values[key]) > 1] or list(keys)
    fitting = [key for key in varying if len(values[key]) <= _MOST_COLUMNS]
    across = max(
        fitting or varying, key=lambda key: (all(map(is_number, values[key])), len(values[key])), default=""
    )
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for case, parameters in parsed.items():
        row = ", ".join(f"{key}={parameters[key]}" for key in varying if key != across and key in parameters)
        column = parameters.get(across, "")
        rows[case if column in rows[row] else row][column] = case
    columns = sorted(values.get(across, {""}), key=natural_order)
    return ShapeMap(across, columns, {row: rows[row] for row in sorted(rows, key=natural_order)})


def heat(severity: float, all_severities: Collection[float]) -> int:
    """The strength of a cell's colour, in percent."""
    worst = max(filter(math.isfinite, all_severities), default=0)
    return round(15 + 50 * min(1, severity / worst if worst else 1))
