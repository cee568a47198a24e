"""Google Benchmark's JSON. A benchmark's repetitions share a process, so they are one attempt."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from tracker.importers.parsing import cells
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import InputFile
from tracker.importers.parsing.json_nodes import JsonNode, has_benchmarks
from tracker.importers.parsing.metric_units import MetricSpec
from tracker.importers.parsing.names import clean_name
from tracker.importers.parsing.namesakes import Namesakes
from tracker.importers.parsing.origin import (
    details_of,
    environment_in,
    flattened,
    program_origin,
    settings_in,
)
from tracker.model.facts import Attempt, Outcome

_TIMES = {unit: MetricSpec.known("time", unit) for unit in ("ns", "us", "ms", "s")}
_STATISTICS = ("mean", "median", "stddev", "cv", "min", "max")
_REPETITION = ""
# The library's keys about the machine. Any other was added with --benchmark_context.
_OWN_CONTEXT = re.compile(r"executable|num_cpus|mhz_per_cpu|caches|load_avg|library_\w+|\w+_enabled")


def recognises(nodes: list[JsonNode]) -> bool:
    return has_benchmarks(nodes, "context", "real_time")


def read(nodes: list[JsonNode], file: InputFile) -> Iterator[Attempt]:
    for document in nodes:
        cases = _cases(document["benchmarks"].entries(), file)
        context = document["context"]
        about = {
            key: value for key, value in flattened(context.value or {}) if not _OWN_CONTEXT.fullmatch(key)
        }
        origin = settings_in(about) | program_origin(context["executable"].text())
        for (case, family), kinds in cases.items():
            builder = AttemptBuilder()
            for entry in kinds[_REPETITION] or kinds["median"] or kinds["mean"]:
                _add(builder, entry)
            yield builder.attempt(
                case,
                started=cells.time_if_clear(context["date"].text()) or 0.0,
                environment=environment_in(about),
                details=details_of(origin | {"registration": str(family)}),
            )


def _cases(entries: list[JsonNode], file: InputFile) -> dict[tuple[str, int], dict[str, list[JsonNode]]]:
    """The entries of each statistic, by the case and by which registration of its name it is."""
    names = {entry["name"].name() for entry in entries}
    repeated = _repeated_cases(entries, names)
    cases: dict[tuple[str, int], dict[str, list[JsonNode]]] = defaultdict(lambda: defaultdict(list))
    families: dict[str, dict[str, int]] = defaultdict(dict)
    seen: Counter[Hashable] = Counter()
    instances: dict[Hashable, str] = {}
    namesakes = Namesakes(file)
    for entry in entries:
        case, statistic = _identify(entry, names)
        if entry.has("big_o") or entry.has("rms") or statistic in ("BigO", "RMS"):
            continue
        family = families[case].setdefault(entry["family_index"].text(), len(families[case]) + 1)
        stated = case, family, entry["per_family_instance_index"].text()
        repetition, aggregate = entry["repetition_index"].text(), entry["aggregate_name"].text()
        if repetition or aggregate or case not in repeated:
            # Two entries with one repetition's number, or one statistic's name, are of two benchmarks.
            seen[stated, statistic, repetition] += 1
        instance = stated, max(seen[stated, statistic, repetition], 1)
        if instance not in instances:
            instances[instance] = namesakes.next_name(clean_name(case), family)
        cases[instances[instance], family][statistic].append(entry)
    return cases


def _repeated_cases(entries: list[JsonNode], names: set[str]) -> set[str]:
    """Old versions do not number repetitions, but follow them with aggregates."""
    repeated = set()
    for entry in entries:
        case, statistic = _identify(entry, names)
        if statistic == "mean" and case == entry["name"].text():
            return names  # this aggregate does not say what it is of
        if statistic in _STATISTICS or (entry["repetitions"].number() or 0) > 1:
            repeated.add(case)
    return repeated


def _identify(entry: JsonNode, names: set[str]) -> tuple[str, str]:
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


def _add(builder: AttemptBuilder, entry: JsonNode) -> None:
    if entry["error_occurred"].flag():
        message = entry["error_message"].text()
        builder.report(cells.failure_in(message), message)
    elif entry["skipped"].flag():
        builder.report(Outcome.SKIPPED, entry["skip_message"].text())
    else:
        unit = entry["time_unit"].text().lower() or "ns"  # the only unit of the earliest versions
        if unit not in _TIMES:
            raise entry["time_unit"].error(f"must be ns, us, ms or s, not '{unit:.60}'.")
        if not entry.has("real_time"):
            raise entry["real_time"].error("is missing.")
        builder.add(_TIMES[unit], entry["real_time"].number(), zero_fails=True)
