"""A comparison in the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from tracker.compare.report import phrases
from tracker.compare.report.benchmarks import BenchmarkSummary, folds, summaries
from tracker.errors import ExitCode
from tracker.model.comparison import ChangedResult, Comparison, Difference, Gap, Verdict
from tracker.names.short_names import ShortNames
from tracker.output.console import (
    ResultsConsole,
    cell,
    plain_table,
    print_legend,
    print_table,
    results_console,
)
from tracker.output.source_lines import print_lines
from tracker.output.text import printable
from tracker.units import counted, format_change

_STYLES = {ExitCode.CLEAN: "bold green", ExitCode.BLOCKED: "bold red", ExitCode.NO_VERDICT: "bold yellow"}
_LOG_LINES = 12
_MOST_BENCHMARKS, _WORST = 25, 3
_FEW = 10  # up to this many unchanged cases are worth their lines


def print_comparison(comparison: Comparison) -> None:
    console = results_console()
    opening = [comparison.reach, phrases.opening_sentences(comparison), phrases.means_sentence(comparison)]
    _line(console, " ".join(filter(None, opening)), "bold")
    for role, side in (("base", comparison.base), ("head", comparison.head)):
        _line(console, f"{role}  {phrases.side_name(side)}  {side.subject}".rstrip())
    for note in comparison.notes:
        _line(console, f"Note: {note}", "yellow")

    lines = summaries(comparison)
    names = phrases.short_names(comparison)
    _changed_results(console, names, comparison.changed_results, _WORST if folds(lines) else None)
    if folds(lines):
        _by_benchmark(console, names, comparison, lines)
    else:
        _by_case(console, names, comparison, lines)
    print_legend(console, names.legend_lines())
    console.print()
    _line(console, f"{phrases.outcome_sentence(comparison)}.", _STYLES[comparison.exit_code])
    if comparison.reproduce:
        _line(console, f"Reproduce: {comparison.reproduce}")


def _by_benchmark(
    console: ResultsConsole, names: ShortNames, comparison: Comparison, lines: Sequence[BenchmarkSummary]
) -> None:
    """About one screen. Every benchmark that stands in the way of a pass has a line."""
    shown = lines[: max(_MOST_BENCHMARKS, sum(line.is_urgent for line in lines))]
    columns = 5 if any(line.speedup_text for line in shown) else 4
    table = plain_table(*("benchmark", "target", "cases", ">largest change", ">speed-up")[:columns])
    for line in shown:
        tally = cell(line.tally_text, "red" if line.is_urgent else "")
        table.add_row(*(line.name, line.target, tally, line.worst_text, line.speedup_text)[:columns])
    console.print()
    print_table(console, table)
    more = f"And {counted(len(lines) - len(shown), 'benchmark')} more. " * (len(lines) > len(shown))
    _line(console, f"{more}-k NAME lists a benchmark's cases; --html and --json have them all.", "dim")
    worst = [d for d in comparison.listed(Verdict.REGRESSED) if d.gates] + comparison.probable
    _differences(console, names, "Worst", sorted(worst, key=lambda d: -d.size)[:_WORST], "red")
    _failures(console, names, [group for group in phrases.failure_groups(comparison) if group.urgent], _WORST)
    for title, gaps in (
        ("Lost coverage", comparison.lost),
        ("Missing coverage", phrases.missing_results(comparison)),
    ):
        _title(console, title, len(gaps))
        for alike in phrases.by_reason(gaps)[:_WORST]:
            _line(console, f"  {phrases.gaps_text(alike, names)}: {alike[0].reason}")
        if gaps and gaps[0].lost:
            _line(console, f"  {phrases.ALLOW_LOST}", "yellow")


def _by_case(
    console: ResultsConsole, names: ShortNames, comparison: Comparison, lines: Sequence[BenchmarkSummary]
) -> None:
    regressions = comparison.listed(Verdict.REGRESSED)
    _differences(console, names, "Regressions", [d for d in regressions if d.gates], "red")
    _differences(console, names, "Probable regressions", comparison.probable, "red")
    _differences(console, names, "Worse, but not blocking", [d for d in regressions if not d.gates], "yellow")
    _differences(console, names, "Improvements", comparison.listed(Verdict.IMPROVED), "green")
    _differences(console, names, "Inconclusive", comparison.small_doubts, "yellow")
    _differences(console, names, "Sure, but under the threshold", comparison.sure_but_small, "")
    if (
        len(unchanged := [d for d in comparison.having(Verdict.UNCHANGED, gates=True) if not d.significant])
        <= _FEW
    ):
        _differences(console, names, "Unchanged", unchanged, "")
    _differences(console, names, "Baselines that moved", comparison.moved_baselines, "yellow")
    speedups = phrases.speedup_rows(comparison, lines, names)
    _title(console, "Speed-ups over the baselines", len(speedups))
    width = max([7, *(len(text) for _, _, text in speedups)])
    for name, target, text in speedups:
        _line(console, f"  {text:>{width}}  {name} on {target}")
    _failures(console, names, phrases.failure_groups(comparison))
    _gaps(console, names, "Lost coverage", comparison.lost)
    if comparison.lost:
        _line(console, f"  {phrases.ALLOW_LOST}", "yellow")
    _gaps(console, names, "Missing coverage", phrases.missing_results(comparison))
    _gaps(console, names, "Not compared", phrases.other_gaps(comparison, missing=False))
    for verdict in (Verdict.ADDED, Verdict.REMOVED):
        cases = phrases.one_sided(comparison, verdict)
        _title(console, verdict.capitalize(), len(cases))
        for case, target in cases:
            _line(console, f"  {names.show(case)} on {target}")


def _changed_results(
    console: Console, names: ShortNames, results: Sequence[ChangedResult], most: int | None
) -> None:
    _title(console, "Changed results", len(results))
    for result in sorted(results, key=lambda result: not result.blocks)[:most]:
        allowed = "" if result.blocks else " (does not block)"
        _line(console, f"  {names.show(result.case)} on {result.target}{allowed}: {result.how}")
        if result.blocks and result.replay:
            _line(console, f"    {result.replay}", "dim")
    if any(result.blocks for result in results):
        _line(console, f"  {phrases.ALLOW_CHANGED}", "yellow")


def _line(console: Console, text: str, style: str = "") -> None:
    console.print(cell(text, style), soft_wrap=True)


def _title(console: Console, title: str, count: int) -> None:
    if count:
        console.print()
        _line(console, f"{title} ({count:,})", "bold")


def _differences(
    console: ResultsConsole, names: ShortNames, title: str, differences: Sequence[Difference], style: str
) -> None:
    _title(console, title, len(differences))
    explanations = phrases.new_remarks(differences), phrases.new_lines(differences)
    for found, remarks, source_lines in zip(differences, *explanations, strict=True):
        base, head = (phrases.value_text(value, found.unit) for value in (found.base, found.head))
        interval = "" if found.low is None else f" ({phrases.interval_text(found)})"
        case = names.show(found.case)
        line = Text.assemble(
            cell(f"  {format_change(found.change):>7}", f"bold {style}"),
            cell(f"  {case} on {found.target}: {found.metric} {base} → {head}{interval}"),
        )
        console.print(line, soft_wrap=True)
        for remark in remarks:
            _line(console, f"{'':11}{remark}", "dim")
        print_lines(console, source_lines, indent=11)


def _failures(
    console: Console, names: ShortNames, groups: Sequence[phrases.FailureGroup], most: int | None = None
) -> None:
    logs_shown = set()  # a failed build gives every case the same log
    for group in groups:
        _title(console, group.title, len(group.failures))
        for entry in phrases.alike(group.failures)[:most]:
            failure, many = entry[0], len(entry) > 1
            name = counted(len(entry), "case") if many else names.show(failure.case)
            said = f": {failure.message}" if failure.message else ""
            style = "red" if failure.blocks else ""
            _line(console, f"  {name} on {failure.target}: {failure.outcome}{said}", style)
            if many:
                cases = [names.show(other.case) for other in entry[:most]]
                if len(cases) < len(entry):
                    cases.append("…")
                _line(console, f"      {', '.join(cases)}")
            _line(console, f"      {failure.evidence}", "dim")
            if failure.debug:
                _line(console, f"      {failure.debug}")
            if failure.blocks and failure.log not in logs_shown:
                logs_shown.add(failure.log)
                for line in printable(failure.log, lines=True).strip().splitlines()[-_LOG_LINES:]:
                    _line(console, f"      | {line}", "dim")


def _gaps(console: Console, names: ShortNames, title: str, gaps: Sequence[Gap]) -> None:
    _title(console, title, len(gaps))
    for gap in gaps:
        _line(console, f"  {names.show(gap.case)}{gap.target and f' on {gap.target}'}: {gap.reason}")
