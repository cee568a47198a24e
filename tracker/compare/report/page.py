"""A comparison as one HTML page, which has no script and makes no request."""

from collections import defaultdict
from pathlib import Path

import jinja2

from tracker.compare.report import charts, phrases
from tracker.compare.report.benchmarks import summaries
from tracker.errors import InputError
from tracker.model.comparison import Comparison, Difference, Verdict
from tracker.model.facts import SIDE_METRICS
from tracker.names.case_names import benchmark_of
from tracker.output import source_lines
from tracker.output.text import printable
from tracker.units import format_change

_OPEN = 5  # benchmarks whose cases show without a click, beside those that block


def check_page_file(path: Path) -> None:
    """Called before anything is measured. An earlier page stays until the new one is written."""
    try:
        is_new = not path.exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
        if is_new:
            path.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def render(comparison: Comparison) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value, lines=True) if type(value) is str else value,
    )
    lines = summaries(comparison)
    rows = _rows(comparison)
    return templates.get_template("page.html.jinja").render(
        comparison=comparison,
        benchmarks=[(line, rows[line.name, line.target]) for line in lines],
        names=phrases.short_names(comparison),
        opened=_OPEN,
        charts_of=_charts_of,
        charts=charts,
        phrases=phrases,
        source_lines=source_lines,
        format_change=format_change,
    )


def _rows(comparison: Comparison) -> dict[tuple[str, str], list[Difference]]:
    """By benchmark and target: the main figures, and those of the rest that changed. Worst first."""
    main = set(map(id, comparison.main))
    rows: dict[tuple[str, str], list[Difference]] = defaultdict(list)
    for verdict in Verdict:
        for found in comparison.having(verdict):
            has_changed = verdict in (Verdict.REGRESSED, Verdict.IMPROVED)
            if id(found) in main or has_changed or found.metric not in SIDE_METRICS:
                rows[benchmark_of(found.case), found.target].append(found)
    return rows


def _charts_of(rows: list[Difference]) -> list[charts.Chart]:
    """Of the benchmark's time, or else of its first main figure."""
    main = [d for d in rows if d.metric not in SIDE_METRICS]
    first = min(main, key=lambda d: (d.metric != "time", d.unit != "s"), default=None)
    return charts.charts([d for d in main if first and (d.metric, d.unit) == (first.metric, first.unit)])
