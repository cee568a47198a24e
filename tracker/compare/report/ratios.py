"""Two targets side by side: in the terminal, as Markdown and as JSON."""

import statistics
from typing import Any

from tracker.compare.across_targets import TargetRatios
from tracker.compare.report import phrases
from tracker.compare.report.as_json import comparison_document
from tracker.compare.report.markdown import gap_item, legend_section
from tracker.model.comparison import Difference
from tracker.output.console import cell, plain_table, print_legend, print_table, results_console
from tracker.output.markdown import COMMENT_LIMIT, Section, code, escape, fit
from tracker.output.text import strict_json
from tracker.units import counted, format_number

_NO_VERDICT = "Different targets get ratios, and no verdict."


def print_ratios(ratios: TargetRatios, *, json: bool, markdown: bool) -> None:
    if json:
        print(strict_json(_document(ratios)))
    elif markdown:
        print(_markdown(ratios), end="")
    else:
        _print_table(ratios)


def _print_table(ratios: TargetRatios) -> None:
    console, found = results_console(), ratios.comparison
    names = phrases.short_names(found)
    for line in (_summary(ratios), *_sides(ratios), *(f"Note: {note}" for note in found.notes), ""):
        console.print(cell(line), soft_wrap=True)
    if found.differences:
        table = plain_table("case", "metric", f">{ratios.base_target}", f">{ratios.head_target}", ">ratio")
        for d in found.differences:
            table.add_row(names.show(d.case), *_figures(d))
        print_table(console, table)
        console.print()
    for gap in found.gaps:
        console.print(cell(f"{names.show(gap.case)} on {gap.target}: {gap.reason}", "yellow"), soft_wrap=True)
    console.print(cell(_NO_VERDICT), soft_wrap=True)
    print_legend(console, names.legend_lines())


def _markdown(ratios: TargetRatios) -> str:
    found = ratios.comparison
    names = phrases.short_names(found)
    base, head = escape(ratios.base_target), escape(ratios.head_target)
    heading = f"| Case | Metric | {base} | {head} | Ratio |\n|---|---|--:|--:|--:|"
    rows = [
        f"| {' | '.join([code(names.show(d.case), in_table=True), *map(escape, _figures(d))])} |"
        for d in found.differences
    ]
    gaps = [gap_item(names, gap) for gap in found.gaps]
    sections = [
        Section("Ratios", rows, False, heading),
        Section("Not compared", gaps),
        Section("Notes", [f"- {escape(note)}" for note in (*_sides(ratios), *found.notes)]),
        legend_section(names),
    ]
    return fit(f"### {escape(_summary(ratios))}", sections, _NO_VERDICT, COMMENT_LIMIT)


def _document(ratios: TargetRatios) -> dict[str, Any]:
    """A comparison's, with null for each verdict."""
    document = comparison_document(ratios.comparison)
    for entry, d in zip(document["cases"], ratios.comparison.differences, strict=True):
        entry |= {"verdict": None, "ratio": _ratio(d)}
    document["base"]["target"], document["head"]["target"] = ratios.base_target, ratios.head_target
    total = ratios.comparison.compared + len({gap.case for gap in ratios.comparison.gaps})
    return document | {"total": total, "exit_code": int(ratios.exit_code)}


def _ratio(difference: Difference) -> float | None:
    return None if difference.change is None else difference.change + 1


def _ratio_text(ratio: float | None) -> str:
    return "n/a" if ratio is None else f"{format_number(float(f'{ratio:.3g}'))}×"


def _figures(difference: Difference) -> list[str]:
    values = (phrases.value_text(value, difference.unit) for value in (difference.base, difference.head))
    return [difference.metric, *values, _ratio_text(_ratio(difference))]


def _sides(ratios: TargetRatios) -> list[str]:
    found = ratios.comparison
    sides = (("base", found.base, ratios.base_target), ("head", found.head, ratios.head_target))
    return [f"{role}  {phrases.side_name(side)} on {target}" for role, side, target in sides]


def _summary(ratios: TargetRatios) -> str:
    found = ratios.comparison
    times = [ratio for d in found.differences if d.metric == "time" and (ratio := _ratio(d))]
    mean = f" Geometric mean of time: {_ratio_text(statistics.geometric_mean(times))}." if times[1:] else ""
    return f"{ratios.head_target} ÷ {ratios.base_target}, in {counted(found.compared, 'case')}.{mean}"
