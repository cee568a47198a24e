"""github-action-benchmark: the custom JSON that it is given, and the data.js history that it keeps."""

from collections.abc import Iterator
from typing import Any

from tracker.importers.parsing import cells
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import InputFile
from tracker.importers.parsing.json_nodes import JsonNode, records
from tracker.importers.parsing.metric_units import MetricSpec, resolve_metric
from tracker.importers.parsing.names import clean_name
from tracker.importers.parsing.namesakes import Namesakes
from tracker.model.facts import Attempt
from tracker.units import Unit, parse_unit

_DEFAULT_SUITE = "Benchmark"
_HIGHER_IS_BETTER = ("customBiggerIsBetter", "benchmarkjs", "pytest")


def recognises_custom(nodes: list[JsonNode]) -> bool:
    return any(record.has("name", "value") for record in records(nodes))


def read_custom(nodes: list[JsonNode], file: InputFile) -> Iterator[Attempt]:
    # The direction is an input of the action, so the file has only its units to go by.
    return _attempts(list(records(nodes)), file, file.options.name, likely="")


def recognises_history(nodes: list[JsonNode]) -> bool:
    return nodes[0].has("entries") and isinstance(nodes[0]["entries"].value, dict)


def read_history(nodes: list[JsonNode], file: InputFile) -> Iterator[Attempt]:
    for suite, runs in (entry for document in nodes for entry in document["entries"].fields()):
        for run in runs.entries():
            about, date = run["commit"], run["date"].text()
            commit, started = clean_name(about["id"].name()), cells.time_if_clear(date)
            time = cells.time_if_clear(about["timestamp"].text()) or started
            author = about["author"]["name"].text() or about["author"]["username"].text()
            file.describe_commit(commit, time, title=about["message"].text(), author=author)
            likely = "higher" if run["tool"].text() in _HIGHER_IS_BETTER else "lower"
            benches = run["benches"].entries()
            yield from _attempts(
                benches, file, suite, likely, commit=commit, process=date, started=started or 0.0
            )


def _attempts(
    benches: list[JsonNode], file: InputFile, suite: str, likely: str, **fields: Any
) -> Iterator[Attempt]:
    cases: dict[str, AttemptBuilder] = {}
    namesakes = Namesakes(file)
    for bench in benches:
        name = bench["name"].name()
        case = clean_name(name if suite in ("", _DEFAULT_SUITE) else f"{suite}/{name}")
        unit = bench["unit"].text()
        entry = namesakes.next_name(case, (parse_unit(unit) or Unit(unit)).name)
        builder, value = cases.setdefault(entry, AttemptBuilder()), bench["value"].number_or_text()
        if isinstance(value, str):
            if not cells.outcome_in(value):
                raise bench["value"].error(f"must be a number, not '{value:.60}'.")
            builder.add_text(value)
        elif value is not None:
            with bench.blamed():
                spec = resolve_metric(file, [name, case], unit, likely=likely, sizes_say_nothing=True)
            if any(q.metric == spec.metric and q.unit.name != spec.unit.name for q in builder.samples):
                # Go reports B/op and allocs/op under one name.
                spec = MetricSpec(spec.unit.name, spec.unit, spec.better)
            builder.add(spec, value)
    return (builder.attempt(case, **fields) for case, builder in cases.items())
