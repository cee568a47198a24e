"""Many results as a line for each benchmark."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from tracker.names.case_names import benchmark_of
from tracker.output.console import ResultsConsole, Table, print_table
from tracker.project.results import Result
from tracker.project.speedups import Place, place_of
from tracker.units import format_speedup, format_value

_MOST_LISTED = 200
_LEAST_SHAPES = 4  # in a benchmark, on average; with fewer, folding would gain little


def by_benchmark(results: Sequence[Result]) -> dict[str, list[Result]] | None:
    """None where the cases are better listed. One benchmark always is, so that `-k` leads to the cases."""
    if len(results) <= _MOST_LISTED:
        return None
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[benchmark_of(result.case)].append(result)
    return groups if 1 < len(groups) <= len(results) / _LEAST_SHAPES else None


def print_benchmarks(
    console: ResultsConsole, groups: Mapping[str, Sequence[Result]], speedups: Mapping[Place, float]
) -> None:
    rows = [
        (name, _outcomes(group), _times(group), _speedup(group, speedups)) for name, group in groups.items()
    ]
    columns = 4 if speedups else 3
    headings = ("benchmark", "cases", "time", ">speed-up")
    print_table(console, Table(headings[:columns], [row[:columns] for row in rows]))
    console.print("-k NAME lists a benchmark's cases.")


def _outcomes(results: Sequence[Result]) -> str:
    return ", ".join(f"{n:,} {outcome}" for outcome, n in Counter(r.outcome for r in results).most_common())


def _times(results: Sequence[Result]) -> str:
    """The range of each case's first duration, whatever its file called it."""
    firsts = (next((m.value for m in r.metrics.values() if m.unit == "s"), None) for r in results)
    times = sorted(time for time in firsts if time is not None)
    return " to ".join(dict.fromkeys(format_value(time, "s") for time in times[:1] + times[-1:]))


def _speedup(results: Sequence[Result], speedups: Mapping[Place, float]) -> str:
    known = [speedups[place] for place in map(place_of, results) if place in speedups]
    return format_speedup(statistics.geometric_mean(known)) if known else ""
