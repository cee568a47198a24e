"""A run's or a commit's results, for a terminal and as JSON."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from operator import itemgetter
from typing import Any

from rich.text import Text

from tracker.failures.debug_command import debug_command
from tracker.measure.folded_results import by_benchmark, print_benchmarks
from tracker.measure.throughput import Throughput, above_peak, throughput_of
from tracker.model.details import Details
from tracker.model.facts import SIDE_METRICS, Commit, Measurement, Outcome
from tracker.names.commit_ids import short_commit
from tracker.names.short_names import ShortNames
from tracker.output.console import ResultsConsole, Table, cell, print_legend, print_table, results_console
from tracker.output.text import printable
from tracker.project.results import Result
from tracker.project.speedups import Place, place_of
from tracker.units import counted, format_number, format_speedup, format_value

_KEPT_ANSWER = "it keeps its answer from one call to the next, so only first calls on new inputs were timed."
_UNCHECKED = "a script has no reference, so the result was not checked."
_PASSED = cell("passed", "green")


def results_document(results: Sequence[Result], speedups: Mapping[Place, float]) -> dict[str, Any]:
    return {"results": [_result_document(result, speedups.get(place_of(result))) for result in results]}


def _result_document(result: Result, speedup: float | None) -> dict[str, Any]:
    deciding, metrics = result.deciding, result.metrics
    rate = _rate(result, metrics)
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
            for name, found in metrics.items()
        },
        "rate": rate and {"value": rate.value, "unit": rate.unit, "share_of_peak": rate.share},
        "speedup": speedup,
        "kernels": [asdict(kernel) for kernel in deciding.kernels] if deciding else [],
        "environment": dict(deciding.environment) if deciding else {},
        "details": {k: text for k, text in deciding.details.items() if k != "kernel_code"}
        if deciding
        else {},
        "failures": [
            {"outcome": a.outcome, "message": a.message, "phase": a.phase, "signal": a.signal, "log": a.log}
            for a in result.failures
        ],
        "runs": list(dict.fromkeys(attempt.run for attempt in result.attempts)),
    }


def print_results(
    results: Sequence[Result],
    commits: Mapping[str, Commit],
    speedups: Mapping[Place, float],
    *,
    logs: bool = False,
) -> None:
    console = results_console()
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        groups.setdefault((result.commit, result.target), []).append(result)
    for (commit, target), group in groups.items():
        console.print(cell(_heading(commits.get(commit, Commit(id=commit)), target, group), "bold"))
        names = ShortNames(result.case for result in group)
        if benchmarks := by_benchmark(group):
            print_benchmarks(console, benchmarks, speedups)
        else:
            _print_table(console, group, speedups, names)
        _print_notes(console, group, names, logs=logs)
        print_legend(console, names.legend_lines())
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


def _print_table(
    console: ResultsConsole, results: Sequence[Result], speedups: Mapping[Place, float], names: ShortNames
) -> None:
    rows = [_row(result, names, speedups.get(place_of(result)) if speedups else None) for result in results]
    headings = ("case", "outcome", ">time", ">speed-up", ">rate", ">of peak", ">launches", "other metrics")
    used = itemgetter(0, 1, *(at for at in range(2, len(headings)) if any(map(itemgetter(at), rows))))
    print_table(console, Table(used(headings), list(map(used, rows))))


def _row(result: Result, names: ShortNames, speedup: float | None) -> list[str | Text]:
    if not (metrics := result.metrics):
        return [names.show(result.case), _outcome(result), "", "", "", "", "", ""]
    rate = _rate(result, metrics)
    time, launches = metrics.pop("time", None), metrics.get("launches")
    others = [
        f"{name} {format_value(found.value, found.unit)}"
        for name, found in metrics.items()
        if not (time and name in SIDE_METRICS)
    ]
    return [
        names.show(result.case),
        _outcome(result),
        format_value(time.value, time.unit) if time else "",
        format_speedup(speedup) if speedup else "",
        f"{format_number(rate.value)} {rate.unit}" if rate else "",
        f"{rate.share:.0%}" if rate and rate.share is not None else "",
        format_number(launches.value) if time and launches else "",
        ", ".join(others),
    ]


def _outcome(result: Result) -> Text:
    if result.flaky:
        return cell("passed (flaky)", "yellow")
    if result.known:
        return cell(f"{result.outcome} (known)", "yellow")
    if result.outcome is Outcome.PASSED:
        throttled = any(attempt.facts.throttled for attempt in result.passes)
        return cell("passed (throttled)", "yellow") if throttled else _PASSED
    return cell(
        result.outcome, "red" if result.blocks else "dim" if result.outcome is Outcome.SKIPPED else "yellow"
    )


def _print_notes(
    console: ResultsConsole, results: Sequence[Result], names: ShortNames, *, logs: bool
) -> None:
    """One note for each message, however many cases share it."""
    notes: dict[str, list[Result]] = {}
    for result in results:
        if result.message:
            reason = (
                f" [known: {result.deciding.expected_failure}]" if result.known and result.deciding else ""
            )
            label = "" if result.outcome is Outcome.PASSED else f"{result.outcome}: "
            notes.setdefault(f"{label}{result.message}{reason}", []).append(result)
        for remark in _remarks(result):
            notes.setdefault(remark, []).append(result)
    if notes:
        console.print()
    for note, sharing in notes.items():
        more = f" and {len(sharing) - 1} more" if len(sharing) > 1 else ""
        console.print(cell(f"{names.show(sharing[0].case)}{more}: {note}"), soft_wrap=True)
        if command := debug_command(sharing[0].failures):
            console.print(cell(f"  {command}"), soft_wrap=True)
        for failure in itertools.islice((a for a in reversed(sharing[0].failures) if a.log), int(logs)):
            for line in printable(failure.log, lines=True).splitlines():
                console.print(cell(f"  | {line}", "dim"), soft_wrap=True)


def _remarks(result: Result) -> list[str]:
    every = [attempt.facts for attempt in result.passes if attempt.details]
    if not every:  # as most imported results
        return []
    remarks = [above_peak(result)]
    if any(facts.timed for facts in every):
        remarks.append(_KEPT_ANSWER)
    if any(facts.reference for facts in every):
        remarks.append(_UNCHECKED)
    return list(filter(None, remarks))


def _summary(results: Sequence[Result]) -> str:
    counts = Counter("known to fail" if result.known else str(result.outcome) for result in results)
    return f"{counted(len(results), 'case')}: " + ", ".join(
        f"{count} {word}" for word, count in counts.most_common()
    )


def _rate(result: Result, metrics: Mapping[str, Measurement]) -> Throughput | None:
    time, details = metrics.get("time"), result.passes[-1].details if result.passes else {}
    return throughput_of(time.value, Details(details), result.target) if time and details else None
