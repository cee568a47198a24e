"""A comparison in the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from tracker.comparison import Comparison, Difference, Gap, Verdict
from tracker.errors import ExitCode
from tracker.report import comparison_words as words
from tracker.report.console import cell, results_console
from tracker.report.text import printable
from tracker.units import counted, format_change

_STYLES = {ExitCode.CLEAN: "bold green", ExitCode.BLOCKED: "bold red", ExitCode.NO_VERDICT: "bold yellow"}
_LOG_LINES = 12
_FEW = 10  # up to this many unchanged cases are worth their lines


def print_comparison(comparison: Comparison) -> None:
    console = results_console()
    _line(
        console, f"{words.coverage_sentence(comparison)} {words.means_sentence(comparison)}".rstrip(), "bold"
    )
    for role, side in (("base", comparison.base), ("head", comparison.head)):
        _line(console, f"{role}  {words.side_name(side)}  {side.subject}".rstrip())
    for note in comparison.notes:
        _line(console, f"Note: {note}", "yellow")

    regressions = words.listed(comparison, Verdict.REGRESSED)
    _differences(console, "Regressions", [d for d in regressions if d.gates], "red")
    _differences(console, "Worse, but not blocking", [d for d in regressions if not d.gates], "yellow")
    _differences(console, "Improvements", words.listed(comparison, Verdict.IMPROVED), "green")
    _differences(console, "Inconclusive", comparison.having(Verdict.INCONCLUSIVE, gates=True), "yellow")
    if len(unchanged := comparison.having(Verdict.UNCHANGED, gates=True)) <= _FEW:
        _differences(console, "Unchanged", unchanged, "")
    _failures(console, comparison)
    _gaps(console, "Missing coverage", words.other_gaps(comparison, missing=True))
    _gaps(console, "Not compared", words.other_gaps(comparison, missing=False))
    for verdict in (Verdict.ADDED, Verdict.REMOVED):
        cases = words.one_sided(comparison, verdict)
        _title(console, verdict.capitalize(), len(cases))
        for case, target in cases:
            _line(console, f"  {case} on {target}")

    console.print()
    _line(console, f"{words.outcome_sentence(comparison)}.", _STYLES[comparison.exit_code])
    if comparison.reproduce:
        _line(console, f"Reproduce: {comparison.reproduce}")


def _line(console: Console, text: str, style: str = "") -> None:
    console.print(cell(text, style), soft_wrap=True)


def _title(console: Console, title: str, count: int) -> None:
    if count:
        console.print()
        _line(console, f"{title} ({count:,})", "bold")


def _differences(console: Console, title: str, differences: Sequence[Difference], style: str) -> None:
    _title(console, title, len(differences))
    for found in differences:
        base, head = (words.value_text(value, found.unit) for value in (found.base, found.head))
        interval = "" if found.low is None else f" ({words.interval_text(found)})"
        line = Text.assemble(
            cell(f"  {format_change(found.change):>7}", f"bold {style}"),
            cell(f"  {found.case} on {found.target}: {found.metric} {base} → {head}{interval}"),
        )
        console.print(line, soft_wrap=True)
        for remark in words.remarks(found):
            _line(console, f"{'':11}{remark}", "dim")


def _failures(console: Console, comparison: Comparison) -> None:
    logs_shown = set()  # a failed build gives every case the same log
    for group in words.failure_groups(comparison):
        _title(console, group.title, len(group.failures))
        for entry in words.alike(group.failures):
            failure, many = entry[0], len(entry) > 1
            name = counted(len(entry), "case") if many else failure.case
            said = f": {failure.message}" if failure.message else ""
            style = "red" if failure.blocks else ""
            _line(console, f"  {name} on {failure.target}: {failure.outcome}{said}", style)
            if many:
                _line(console, f"      {', '.join(other.case for other in entry)}")
            _line(console, f"      {failure.evidence}", "dim")
            if failure.blocks and failure.log not in logs_shown:
                logs_shown.add(failure.log)
                for line in printable(failure.log, lines=True).strip().splitlines()[-_LOG_LINES:]:
                    _line(console, f"      | {line}", "dim")


def _gaps(console: Console, title: str, gaps: Sequence[Gap]) -> None:
    _title(console, title, len(gaps))
    for gap in gaps:
        _line(console, f"  {gap.case} on {gap.target}: {gap.reason}")
