"""nvbench's JSON, format 1. Each state is a case, on the device that it names."""

from collections.abc import Iterator
from dataclasses import replace

from tracker.importers.parsing import cells
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import InputFile
from tracker.importers.parsing.json_nodes import JsonNode
from tracker.importers.parsing.metric_units import MetricSpec
from tracker.importers.parsing.names import case_name
from tracker.importers.parsing.namesakes import Namesakes
from tracker.importers.parsing.origin import details_of, program_origin
from tracker.model.facts import Attempt, Outcome
from tracker.targets import name_of_device

# In order of preference. Each is its own timer, so that a mean is never compared with a median.
_TIMES = {
    f"nv/{kind}/time/{clock}/{statistic}": MetricSpec.known("time", "s", timer=f"nvbench_{kind}_{statistic}")
    for kind, clock in (("cold", "gpu"), ("batch", "gpu"), ("cpu_only", "cpu"))
    for statistic in ("median", "mean")
}
# Launches back to back, with a warm cache. A change may slow these and not the cold ones.
_BATCH_TIMES = {tag: replace(spec, metric="batch_time") for tag, spec in _TIMES.items() if "/batch/" in tag}


def recognises(nodes: list[JsonNode]) -> bool:
    return nodes[0].has("benchmarks", "devices")


def read(nodes: list[JsonNode], file: InputFile) -> Iterator[Attempt]:
    # The git_sha under `meta` is nvbench's own, not that of the code it measured.
    for document in nodes:
        if document["meta"]["version"]["json"]["major"].text() not in ("", "1"):
            raise document["meta"]["version"]["json"].error("is not 1.x, the only nvbench format known here.")
        devices = {device["id"].text(): device["name"].name() for device in document["devices"].entries()}
        # With one --target for several kinds of device, the device goes into the case's name.
        name_the_device = bool(file.options.target) and len(set(devices.values())) > 1
        programs = [word.text() for word in document["meta"]["argv"].entries()[:1]]
        details = details_of(program_origin(programs[0]) if programs else {})
        namesakes = Namesakes(file)
        for benchmark in document["benchmarks"].entries():
            for state in benchmark["states"].entries():
                device = devices.get(state["device"].text(), "")
                target = name_of_device(device) if device else ""
                axes = {axis["name"].name(): axis["value"].text() for axis in state["axis_values"].entries()}
                case = case_name(
                    benchmark["name"].name(), axes | ({"device": target} if name_the_device else {})
                )
                case = namesakes.next_name(case, target)
                yield _read_times(state).attempt(
                    case, target=target, environment={"device": device} if device else {}, details=details
                )


def _read_times(state: JsonNode) -> AttemptBuilder:
    builder = AttemptBuilder()
    if state["is_skipped"].flag():
        reason = state["skip_reason"].text()
        threw = reason.startswith("Unexpected error")  # nvbench files an exception as a skip
        builder.report(cells.failure_in(reason) if threw else Outcome.SKIPPED, reason)
        return builder
    summaries = {summary["tag"].text(): summary for summary in state["summaries"].entries()}
    tags = [tag for tag in _TIMES if tag in summaries]
    if tags:
        _add(builder, _TIMES[tags[0]], summaries[tags[0]])
    batch_tags = [tag for tag in tags if tag in _BATCH_TIMES]
    if batch_tags and tags[0] not in _BATCH_TIMES:
        _add(builder, _BATCH_TIMES[batch_tags[0]], summaries[batch_tags[0]])
    return builder


def _add(builder: AttemptBuilder, spec: MetricSpec, summary: JsonNode) -> None:
    for datum in summary["data"].entries():
        if datum["name"].text() == "value":
            builder.add(spec, datum["value"].number(), zero_fails=True)
