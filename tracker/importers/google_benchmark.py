"""Google Benchmark's JSON. A benchmark's repetitions share a process, so they are one attempt."""

from collections import defaultdict
from collections.abc import Iterator

from tracker.importers import cells
from tracker.importers.figures import Figures
from tracker.importers.json_nodes import Node
from tracker.importers.names import clean_name
from tracker.importers.quantities import Quantity
from tracker.importers.source import Source
from tracker.model import Attempt, Outcome

_TIMES = {unit: Quantity.known("time", unit) for unit in ("ns", "us", "ms", "s")}
_STATISTICS = ("mean", "median", "stddev", "cv", "min", "max")
_REPETITION = ""


def recognises(nodes: list[Node]) -> bool:
    entries = nodes[0]["benchmarks"].value if nodes[0].has("benchmarks") else None
    if not isinstance(entries, list):
        return False
    return nodes[0].has("context") or any(
        isinstance(entry, dict) and "real_time" in entry for entry in entries
    )


def read(nodes: list[Node], source: Source) -> Iterator[Attempt]:
    for document in nodes:
        entries = document["benchmarks"].entries()
        names = {entry["name"].name() for entry in entries}
        cases: dict[str, dict[str, list[Node]]] = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            if not entry.has("big_o") and not entry.has("rms"):
                case, statistic = _identify(entry, names)
                if statistic not in ("BigO", "RMS"):
                    cases[case][statistic].append(entry)
        context = document["context"]
        host = context["host_name"].text()
        for case, kinds in cases.items():
            figures = Figures()
            for entry in kinds[_REPETITION] or kinds["median"] or kinds["mean"]:
                _add(figures, entry)
            yield figures.attempt(
                clean_name(case),
                started=cells.time_if_clear(context["date"].text()) or 0.0,
                environment={"host": host} if host else {},
            )


def _identify(entry: Node, names: set[str]) -> tuple[str, str]:
    """The case, and which statistic of it the entry is."""
    name, run_type = entry["name"].name(), entry["run_type"].text()
    if run_type == "iteration":
        return name, _REPETITION
    if statistic := entry["aggregate_name"].text():
        return entry["run_name"].text() or name.removesuffix(f"_{statistic}"), statistic
    base, _, ending = name.rpartition("_")
    # Old versions mark an aggregate by its ending alone, and `reduce_mean` may be a benchmark.
    if ending in (*_STATISTICS, "BigO", "RMS") and (run_type == "aggregate" or f"{base}_stddev" in names):
        return base, ending
    return name, "mean" if run_type == "aggregate" else _REPETITION


def _add(figures: Figures, entry: Node) -> None:
    if entry["error_occurred"].flag():
        message = entry["error_message"].text()
        figures.report(cells.failure_in(message), message)
    elif entry["skipped"].flag():
        figures.report(Outcome.SKIPPED, entry["skip_message"].text())
    else:
        unit = entry["time_unit"].text().lower() or "ns"  # the only unit of the earliest versions
        if unit not in _TIMES:
            raise entry["time_unit"].error(f"must be ns, us, ms or s, not '{unit:.60}'.")
        if not entry.has("real_time"):
            raise entry["real_time"].error("is missing.")
        figures.add(_TIMES[unit], entry["real_time"].number(), zero_fails=True)
