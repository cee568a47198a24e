"""github-action-benchmark: the custom JSON that it is given, and the data.js history that it keeps."""

from collections.abc import Iterator
from typing import Any

from tracker.importers import cells
from tracker.importers.figures import Figures
from tracker.importers.json_nodes import Node, records
from tracker.importers.names import clean_name
from tracker.importers.quantities import Quantity, quantity
from tracker.importers.source import Source
from tracker.model import Attempt

_DEFAULT_SUITE = "Benchmark"
_HIGHER_IS_BETTER = ("customBiggerIsBetter", "benchmarkjs", "pytest")


def recognises_custom(nodes: list[Node]) -> bool:
    return any(record.has("name", "value") for record in records(nodes))


def read_custom(nodes: list[Node], source: Source) -> Iterator[Attempt]:
    # The direction is an input of the action, so the file has only its units to go by.
    return _attempts(list(records(nodes)), source, source.options.name, likely="")


def recognises_history(nodes: list[Node]) -> bool:
    return nodes[0].has("entries") and isinstance(nodes[0]["entries"].value, dict)


def read_history(nodes: list[Node], source: Source) -> Iterator[Attempt]:
    for suite, runs in (entry for document in nodes for entry in document["entries"].fields()):
        for run in runs.entries():
            about, date = run["commit"], run["date"].text()
            commit, started = clean_name(about["id"].name()), cells.time_if_clear(date)
            time = cells.time_if_clear(about["timestamp"].text()) or started
            author = about["author"]["name"].text() or about["author"]["username"].text()
            source.describe_commit(commit, time, subject=about["message"].text(), author=author)
            likely = "higher" if run["tool"].text() in _HIGHER_IS_BETTER else "lower"
            benches = run["benches"].entries()
            yield from _attempts(
                benches, source, suite, likely, commit=commit, process=date, started=started or 0.0
            )


def _attempts(
    benches: list[Node], source: Source, suite: str, likely: str, **fields: Any
) -> Iterator[Attempt]:
    cases: dict[str, Figures] = {}
    for bench in benches:
        name = bench["name"].name()
        case = clean_name(name if suite in ("", _DEFAULT_SUITE) else f"{suite}/{name}")
        figures, value = cases.setdefault(case, Figures()), bench["value"].number_or_text()
        if isinstance(value, str):
            if not cells.outcome_in(value):
                raise bench["value"].error(f"must be a number, not '{value:.60}'.")
            figures.add_text(value)
        elif value is not None:
            with bench.blamed():
                measured = quantity(
                    source, [name, case], bench["unit"].text(), likely=likely, sizes_say_nothing=True
                )
            if any(
                q.metric == measured.metric and q.unit.name != measured.unit.name for q in figures.samples
            ):
                # Go reports B/op and allocs/op under one name.
                measured = Quantity(measured.unit.name, measured.unit, measured.better)
            figures.add(measured, value)
    return (figures.attempt(case, **fields) for case, figures in cases.items())
