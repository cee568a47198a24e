"""pytest-benchmark's JSON, from --benchmark-json or --benchmark-save. Its times are always seconds."""

from collections.abc import Iterator

from tracker.importers import cells
from tracker.importers.figures import Figures
from tracker.importers.json_nodes import Node
from tracker.importers.names import clean_name, digest
from tracker.importers.quantities import Quantity
from tracker.importers.source import Source
from tracker.model import Attempt

_TIME = Quantity.known("time", "s")


def recognises(nodes: list[Node]) -> bool:
    entries = nodes[0]["benchmarks"].value if nodes[0].has("benchmarks") else None
    if not isinstance(entries, list):
        return False
    return nodes[0].has("machine_info") or any(
        isinstance(entry, dict) and "stats" in entry for entry in entries
    )


def read(nodes: list[Node], source: Source) -> Iterator[Attempt]:
    for document in nodes:
        about, machine = document["commit_info"], document["machine_info"]
        commit = "" if about["id"].text() in ("unversioned", "unknown") else clean_name(about["id"].text())
        started = cells.time_if_clear(document["datetime"].text())
        source.describe_commit(
            commit, cells.time_if_clear(about["time"].text()) or started, about["branch"].text()
        )
        snapshot = digest(source.text, 12) if about["dirty"].flag() else ""
        environment = {"host": machine["node"].text(), "python": machine["python_version"].text()}
        for benchmark in document["benchmarks"].entries():
            yield _figures(benchmark["stats"]).attempt(
                clean_name(benchmark["fullname"].text() or benchmark["name"].name()),
                commit=commit,
                snapshot=snapshot,
                started=started or 0.0,
                environment={key: value for key, value in environment.items() if value},
            )


def _figures(stats: Node) -> Figures:
    figures, samples = Figures(), stats["data"].entries()
    summary = stats["median"] if stats.has("median") else stats["mean"]
    # Samples that were trimmed by hand no longer stand for the run.
    whole = samples and (stats["rounds"].number() == len(samples) or summary.value is None)
    for figure in samples if whole else [summary]:
        figures.add(_TIME, figure.number(), zero_fails=not whole)
    return figures
