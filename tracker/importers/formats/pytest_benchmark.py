"""pytest-benchmark's JSON, from --benchmark-json or --benchmark-save. Its times are always seconds."""

from collections.abc import Iterator

from tracker.importers.parsing import cells
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import InputFile
from tracker.importers.parsing.json_nodes import JsonNode, has_benchmarks
from tracker.importers.parsing.metric_units import MetricSpec
from tracker.importers.parsing.names import clean_name, digest
from tracker.importers.parsing.namesakes import Namesakes
from tracker.importers.parsing.origin import details_of, environment_in, flattened, is_card_key, settings_in
from tracker.importers.parsing.per_run import is_setting_key, is_workload
from tracker.model.facts import Attempt

_TIME = MetricSpec.known("time", "s")


def recognises(nodes: list[JsonNode]) -> bool:
    return has_benchmarks(nodes, "machine_info", "stats")


def read(nodes: list[JsonNode], file: InputFile) -> Iterator[Attempt]:
    for document in nodes:
        about, machine = document["commit_info"], document["machine_info"]
        commit = "" if about["id"].text() in ("unversioned", "unknown") else clean_name(about["id"].text())
        started = cells.time_if_clear(document["datetime"].text())
        file.describe_commit(
            commit, cells.time_if_clear(about["time"].text()) or started, about["branch"].text()
        )
        snapshot = digest(file.text, 12) if about["dirty"].flag() else ""
        # Its own `machine` is the processor's architecture. A project's hook may have added versions.
        added = {key: node.text() for key, node in machine.fields() if _is_version(key, node)}
        environment = environment_in(added | {"host": machine["node"].text()})
        cards = {key: text for key, text in flattened(machine.value or {}) if is_card_key(key)}
        environment |= environment_in(cards)
        cards = {
            key: text for key, text in cards.items() if is_workload(key, [text])
        }  # not a slot or a serial
        namesakes = Namesakes(file)
        for benchmark in document["benchmarks"].entries():
            extra = dict(flattened(benchmark["extra_info"].value or {}))
            settings = _settings(cards | dict(flattened(benchmark["params"].value or {})) | extra)
            case = clean_name(benchmark["fullname"].text() or benchmark["name"].name())
            yield _read_times(benchmark["stats"]).attempt(
                namesakes.next_name(case, *sorted(settings.items())),
                commit=commit,
                snapshot=snapshot,
                started=started or 0.0,
                environment=environment | environment_in(extra),
                details=details_of(settings),
            )


def _settings(values: dict[str, str]) -> dict[str, str]:
    """Only the known ones: extra information is as often a further result, and a parameter any object."""
    known = {
        key: text for key, text in values.items() if is_setting_key(key) and "UNSERIALIZABLE" not in text
    }
    return settings_in(known)


def _is_version(key: str, node: JsonNode) -> bool:
    return isinstance(node.value, str) and key not in ("machine", "python_implementation_version")


def _read_times(stats: JsonNode) -> AttemptBuilder:
    builder, samples = AttemptBuilder(), stats["data"].entries()
    summary = stats["median"] if stats.has("median") else stats["mean"]
    # If some samples were deleted from the file, use its summary instead.
    whole = samples and (stats["rounds"].number() == len(samples) or summary.value is None)
    for sample in samples if whole else [summary]:
        builder.add(_TIME, sample.number(), zero_fails=not whole)
    return builder
