"""A run's or a commit's results, for a terminal and as JSON."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.text import Text

from tracker.history.rates import Rate, rate_of
from tracker.history.results import Result
from tracker.model import SIDE_METRICS, Commit, Outcome
from tracker.report.console import cell, plain_table, print_table, results_console
from tracker.report.text import printable, short_commit
from tracker.units import counted, format_number, format_value


def results_document(results: Sequence[Result]) -> dict[str, Any]:
    return {"results": [_result_document(result) for result in results]}


def _result_document(result: Result) -> dict[str, Any]:
    deciding, rate = result.deciding, _rate(result)
    return {
        "case": result.case,
        "suite": result.suite,
        "target": result.target,
        "commit": result.commit,
        "dirty": bool(result.snapshot),
        "outcome": result.outcome,
        "message": result.message,
        "attempts": len(result.attempts),
        "flaky": result.flaky,
        "known": result.known,
        "metrics": {
            name: {"value": found.value, "unit": found.unit, "better": found.better, "timer": found.timer}
            for name, found in result.metrics.items()
        },
        "rate": rate and {"value": rate.value, "unit": rate.unit, "share_of_peak": rate.share},
        "kernels": [asdict(kernel) for kernel in deciding.kernels] if deciding else [],
        "environment": dict(deciding.environment) if deciding else {},
        "details": dict(deciding.details) if deciding else {},
        "failures": [
            {"outcome": a.outcome, "message": a.message, "phase": a.phase, "signal": a.signal, "log": a.log}
            for a in result.failures
        ],
        "runs": list(dict.fromkeys(attempt.run for attempt in result.attempts)),
    }


def print_results(results: Sequence[Result], commits: Mapping[str, Commit], *, logs: bool = False) -> None:
    console = results_console()
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.commit, result.target), []).append(result)
    for (commit, target), group in groups.items():
        console.print(cell(_heading(commits.get(commit, Commit(id=commit)), target, group), "bold"))
        _print_table(console, group)
        _print_notes(console, group, logs=logs)
        console.print()
    console.print(cell(_summary(results)))


def _heading(commit: Commit, target: str, results: Sequence[Result]) -> str:
    dirty = " with uncommitted changes" if results[0].snapshot else ""
    environment = next((attempt.environment for result in results for attempt in result.passes), {})
    facts = [
        environment.get("device"),
        *(f"{n} {environment[n]}" for n in ("torch", "triton") if n in environment),
    ]
    described = ", ".join(filter(None, facts))
    subject = f' "{commit.subject}"' if commit.subject else ""
    return f"{short_commit(commit.id)}{subject}{dirty} on {target}{f' ({described})' if described else ''}"


def _print_table(console: Console, results: Sequence[Result]) -> None:
    rows = [_row(result) for result in results]
    headings = ("case", "outcome", ">time", ">rate", ">of peak", ">launches", "other metrics")
    used = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    table = plain_table(*(headings[index] for index in used))
    for row in rows:
        table.add_row(*(row[index] for index in used))
    print_table(console, table)


def _row(result: Result) -> list[Text]:
    metrics, rate = result.metrics, _rate(result)
    time, launches = metrics.pop("time", None), metrics.get("launches")
    others = [
        f"{name} {format_value(found.value, found.unit)}"
        for name, found in metrics.items()
        if not (time and name in SIDE_METRICS)
    ]
    return [
        cell(result.case),
        _outcome(result),
        cell(format_value(time.value, time.unit) if time else ""),
        cell(f"{format_number(rate.value)} {rate.unit}" if rate else ""),
        cell(f"{rate.share:.0%}" if rate and rate.share is not None else ""),
        cell(format_number(launches.value) if time and launches else ""),
        cell(", ".join(others)),
    ]


def _outcome(result: Result) -> Text:
    if result.flaky:
        return cell("passed (flaky)", "yellow")
    if result.known:
        return cell(f"{result.outcome} (known)", "yellow")
    if result.outcome is Outcome.PASSED:
        throttled = any("throttled" in attempt.details for attempt in result.passes)
        return cell("passed (throttled)", "yellow") if throttled else cell("passed", "green")
    return cell(
        result.outcome, "red" if result.blocks else "dim" if result.outcome is Outcome.SKIPPED else "yellow"
    )


def _print_notes(console: Console, results: Sequence[Result], *, logs: bool) -> None:
    """One note for each message, however many cases share it."""
    notes: dict[str, list[Result]] = {}
    for result in results:
        if result.message:
            reason = (
                f" [known: {result.deciding.expected_failure}]" if result.known and result.deciding else ""
            )
            label = "" if result.outcome is Outcome.PASSED else f"{result.outcome}: "
            notes.setdefault(f"{label}{result.message}{reason}", []).append(result)
    if notes:
        console.print()
    for note, sharing in notes.items():
        more = f" and {len(sharing) - 1} more" if len(sharing) > 1 else ""
        console.print(cell(f"{sharing[0].case}{more}: {note}"), soft_wrap=True)
        for failure in itertools.islice((a for a in reversed(sharing[0].failures) if a.log), int(logs)):
            for line in printable(failure.log, lines=True).splitlines():
                console.print(cell(f"  | {line}", "dim"), soft_wrap=True)


def _summary(results: Sequence[Result]) -> str:
    counts = Counter("known to fail" if result.known else str(result.outcome) for result in results)
    return f"{counted(len(results), 'case')}: " + ", ".join(
        f"{count} {word}" for word, count in counts.most_common()
    )


def _rate(result: Result) -> Rate | None:
    time = result.metrics.get("time")
    return rate_of(time.value, result.passes[-1].details, result.target) if time else None
