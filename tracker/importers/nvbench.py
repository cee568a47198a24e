"""nvbench's JSON, format 1. Each state is a case, on the device that it names."""

from collections.abc import Iterator

from tracker.importers import cells
from tracker.importers.figures import Figures
from tracker.importers.json_nodes import Node
from tracker.importers.names import case_name
from tracker.importers.quantities import Quantity
from tracker.importers.source import Source
from tracker.model import Attempt, Outcome
from tracker.targets import name_of_device

# In order of preference. Each is its own timer, so that a mean is never compared with a median.
_TIMES = {
    f"nv/{kind}/time/{clock}/{statistic}": Quantity.known("time", "s", timer=f"nvbench_{kind}_{statistic}")
    for kind, clock in (("cold", "gpu"), ("batch", "gpu"), ("cpu_only", "cpu"))
    for statistic in ("median", "mean")
}


def recognises(nodes: list[Node]) -> bool:
    return nodes[0].has("benchmarks", "devices")


def read(nodes: list[Node], source: Source) -> Iterator[Attempt]:
    # The git_sha under `meta` is nvbench's own, not that of the code it measured.
    for document in nodes:
        if document["meta"]["version"]["json"]["major"].text() not in ("", "1"):
            raise document["meta"]["version"]["json"].error("is not 1.x, the only nvbench format known here.")
        devices = {device["id"].text(): device["name"].name() for device in document["devices"].entries()}
        # One --target must not pool different cards.
        name_the_device = bool(source.options.target) and len(set(devices.values())) > 1
        for benchmark in document["benchmarks"].entries():
            for state in benchmark["states"].entries():
                device = devices.get(state["device"].text(), "")
                target = name_of_device(device) if device else ""
                axes = {axis["name"].name(): axis["value"].text() for axis in state["axis_values"].entries()}
                case = case_name(
                    benchmark["name"].name(), axes | ({"device": target} if name_the_device else {})
                )
                yield _figures(state).attempt(
                    case, target=target, environment={"device": device} if device else {}
                )


def _figures(state: Node) -> Figures:
    figures = Figures()
    if state["is_skipped"].flag():
        reason = state["skip_reason"].text()
        threw = reason.startswith("Unexpected error")  # nvbench files an exception as a skip
        figures.report(cells.failure_in(reason) if threw else Outcome.SKIPPED, reason)
        return figures
    summaries = {summary["tag"].text(): summary for summary in state["summaries"].entries()}
    if tag := next((tag for tag in _TIMES if tag in summaries), None):
        for datum in summaries[tag]["data"].entries():
            if datum["name"].text() == "value":
                figures.add(_TIMES[tag], datum["value"].number(), zero_fails=True)
    return figures
