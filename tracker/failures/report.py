"""Flaky cases, bad nodes and noisy timings, for a terminal and as JSON."""

from dataclasses import asdict
from typing import Any

from tracker.failures.flaky import Flakiness, FlakyCase, StripMark
from tracker.names.commit_ids import short_commit
from tracker.output.console import cell, plain_table, print_table, results_console
from tracker.output.text import printable
from tracker.units import counted

_STRIP = 40
_NODES = 4


def flaky_document(found: Flakiness) -> dict[str, Any]:
    return {
        "cases": [_case_document(case) for case in found.cases],
        "nodes": [
            {"node": node.node, "target": node.target, "cases": node.cases, "evidence": node.evidence}
            for node in found.nodes
        ],
        "noisy": [asdict(noisy) for noisy in found.noisy],
    }


def _case_document(found: FlakyCase) -> dict[str, Any]:
    low, high = found.rate.interval()
    return {
        "case": found.case,
        "target": found.target,
        "signature": found.signature,
        "rate": found.rate.value,
        "low": low,
        "high": high,
        "failures": found.rate.failures,
        "attempts": found.rate.attempts,
        "first_seen": found.first_seen or None,
        "last_seen": found.last_seen or None,
        "nodes": found.nodes,
        "stopped": found.stopped,
        "quarantined": bool(found.quarantine),
        "reason": found.quarantine,
    }


def print_flaky(found: Flakiness) -> None:
    console = results_console()
    if not found.cases:
        console.print("No case flakes on the trunk.")
    for case in found.cases:
        low, high = case.rate.interval()
        title = cell(f"{case.case} on {case.target}", "bold")
        title.append(f"  {case.rate.value:.1%} ({low:.1%} to {high:.1%})", "yellow")
        title.append(f", {case.rate.failures} of {counted(case.rate.attempts, 'attempt')}", "not bold")
        console.print(title, soft_wrap=True)
        for line in _details(case):
            console.print(f"  {printable(line)}", soft_wrap=True)
        console.print()
    if found.cases:
        console.print(
            "Commits, oldest first:  . passed   ~ passed on retry   X failed   o failed in another way"
        )
    if found.nodes:
        console.print("\nBad nodes. Their failures are not held against the cases:", style="bold")
    for node in found.nodes:
        console.print(printable(f"  {node.target}: {node.evidence}"), soft_wrap=True)
    if found.noisy:
        console.print("\nNoisy timing. These pass, but a small slowdown is hard to see:", style="bold")
        table = plain_table("Case", "Target", "Metric", ">Noise", ">Threshold")
        for noisy in found.noisy:
            numbers = (f"±{noisy.noise:.1%}", f"{noisy.threshold:.1%}")
            table.add_row(*map(cell, (noisy.case, noisy.target, noisy.metric, *numbers)))
        print_table(console, table)


def _details(case: FlakyCase) -> list[str]:
    lines = [case.signature, "".join(map(_symbol, case.strip[-_STRIP:]))]
    if case.last_seen:
        streak = f" ({counted(case.clean_streak, 'clean commit')} since)" if case.clean_streak else ""
        lines.append(
            f"first at {short_commit(case.first_seen)}, last at {short_commit(case.last_seen)}{streak}"
        )
    if case.nodes:
        shown = [f"{node} ({count})" for node, count in list(case.nodes.items())[:_NODES]]
        rest = f" and {len(case.nodes) - _NODES} more" if len(case.nodes) > _NODES else ""
        lines.append(f"nodes: {', '.join(shown)}{rest}")
    if case.quarantine or case.stopped:
        lines.append(case.quarantine or "it has stopped, and excuses nothing")
    return lines


def _symbol(mark: StripMark) -> str:
    if mark.failures:
        return "~" if mark.passes else "X"
    return "o" if mark.other_failures else "."
