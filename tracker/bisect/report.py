"""What a bisect found, for the terminal and as JSON."""

from dataclasses import asdict
from typing import Any

from tracker.compare.report import phrases as words
from tracker.model.comparison import Bisection, Side
from tracker.output.console import cell, results_console
from tracker.output.source_lines import print_lines
from tracker.units import counted, format_change


def bisection_document(found: Bisection) -> dict[str, Any]:
    return {
        "first_bad": found.first_bad.commit if found.first_bad else None,
        "last_good": found.last_good.commit if found.last_good else None,
        "untested": [side.commit for side in found.untested],
        "case": found.case or None,
        "target": found.target or None,
        "summary": found.summary,
        "difference": asdict(found.difference) if found.difference else None,
        "notes": found.notes,
    }


def print_bisection(found: Bisection) -> None:
    lines = [(found.summary, "")]
    if found.first_bad and found.last_good:
        if found.untested:
            lines.append(
                (f"The first bad commit is one of {counted(len(found.untested) + 1, 'commit')}:", "bold")
            )
            lines += [(f"  {_described(side)}", "") for side in (*found.untested, found.first_bad)]
        else:
            lines.append((f"First bad commit: {_described(found.first_bad)}", "bold"))
        lines.append((f"Last good commit: {_described(found.last_good)}", ""))
    if step := found.difference:
        base, head = (words.value_text(value, step.unit) for value in (step.base, step.head))
        change = f"{format_change(step.change)} ({words.interval_text(step)})"
        lines.append((f"Confirmed on fresh processes: {step.metric} {base} → {head}, {change}", ""))
        lines += [(f"  {reason}", "dim") for reason in step.why]
    console = results_console()
    for text, style in lines:
        console.print(cell(text, style), soft_wrap=True)
    if step:
        print_lines(console, step.lines, indent=2)
    for note in found.notes:
        console.print(cell(note), soft_wrap=True)


def _described(side: Side) -> str:
    return f"{words.side_name(side)}  {side.subject}".rstrip()
