"""Records for PyTorch's benchmark database, schema v3. They have no status, unit or direction."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from tracker.importers import cells, inductor_csv, tritonbench
from tracker.importers.figures import Figures
from tracker.importers.json_nodes import Node, records
from tracker.importers.names import case_name, clean_name, digest
from tracker.importers.quantities import Quantity, quantity, split_unit
from tracker.importers.source import Source
from tracker.model import Attempt, Outcome
from tracker.targets import name_of_device

# Extra information that describes the run and not the case, and would start a new series each time.
_INCIDENTAL = re.compile(
    r"(?i)(?:^|_)(?:description|arch|id|arn|url|sha|commit|branch|version|date|time|timestamp|path|dir|"
    r"file|filename|json|host|hostname|port|runner|conclusion|benchmark_values)$"
)
_INDUCTOR_SETTINGS = (
    "device",
    "quantization",
    "disable_cudagraphs",
    "dynamic_shapes",
    "freezing",
    "export_aot_inductor",
)
_LIKELY = {
    "higher": r"throughput|speed_?up|bandwidth|accuracy|hit_rate|compression_ratio|utili[sz]ation",
    "lower": r"instruction|mem(?:ory)?(?:_|$)|error|loss|perplexity|graph_breaks",
}


@dataclass
class _Case:
    """The metrics that one process reported."""

    figures: Figures = field(default_factory=Figures)
    from_tritonbench: tritonbench.Results | None = None
    zero: Quantity | None = None
    started: float = 0.0


def recognises(nodes: list[Node]) -> bool:
    return any(record.has("metric") and record["metric"].has("name") for record in records(nodes))


def read(nodes: list[Node], source: Source) -> Iterator[Attempt]:
    found = [record for record in records(nodes) if _is_result(record)]
    cases: dict[tuple[str, str, str, int], _Case] = defaultdict(_Case)
    repeats: Counter[tuple[str, ...]] = Counter()
    for record, name in zip(found, _case_names(found), strict=True):
        commit, time = clean_name(record["head_sha"].text()), cells.time_if_clear(record["timestamp"].text())
        source.describe_commit(commit, time, record["head_branch"].text())
        key, metric = (commit, _target(record), name), clean_name(record["metric"]["name"].name())
        repeats[*key, metric] += 1  # a second record of a metric comes from another process
        case = cases[*key, repeats[*key, metric]]
        case.started = time or 0.0
        _add_values(case, record, metric, source)
    for (commit, target, name, _), case in cases.items():
        if case.zero and not case.figures.samples:
            case.figures.add(case.zero, 0, zero_fails=True)
        attempt = (case.from_tritonbench or case.figures).attempt(name, commit=commit, target=target)
        attempt.started = case.started
        yield attempt


def _add_values(case: _Case, record: Node, metric: str, source: Source) -> None:
    values = [value for node in _values(record) if (value := node.number_or_text()) is not None]
    if _from_tritonbench(record):
        case.from_tritonbench = case.from_tritonbench or tritonbench.Results(source, zero_is_blank=True)
        for value in values:
            case.from_tritonbench.add(metric, value)
    elif _from_inductor(record):
        for value in values:
            inductor_csv.add_result(case.figures, metric, value)
    else:
        measured = None
        for value in values:
            if isinstance(value, str):
                if value.lower() in ("pass", "passed", "ok", "success"):
                    case.figures.report(Outcome.PASSED)
                elif outcome := cells.outcome_in(value):
                    case.figures.report(outcome, value)
                else:
                    raise record["metric"].error(f"has the value '{value:.60}', which is not a number.")
                continue
            measured = measured or _quantity(record, metric, source)
            if not any(values) and measured.cannot_be_zero and measured.unit.name != "x":
                case.zero = measured  # a failure, unless the case's other metrics show that it ran
            else:
                case.figures.add(measured, value, zero_fails=measured.cannot_be_zero)


def _from_tritonbench(record: Node) -> bool:
    return "tritonbench" in f"{record['benchmark']['name'].text()} {record['model']['type'].text()}".lower()


def _from_inductor(record: Node) -> bool:
    return record["benchmark"]["name"].text() == "TorchInductor"


def _values(record: Node) -> list[Node]:
    metric = record["metric"]
    values = (
        metric["benchmark_values"]
        if metric["benchmark_values"].value
        else metric["extra_info"]["benchmark_values"]
    )
    if isinstance(values.value, str) and values.value.startswith("["):  # a list, flattened to text
        words = re.findall(r"[^\[\]'\",\s][^\[\]'\",]*", values.value)
        values = Node(words, values.document, values.start, values.path)
    return values.entries() if isinstance(values.value, list | None) else [values]


def _quantity(record: Node, metric: str, source: Source) -> Quantity:
    name, unit = split_unit(metric)
    unit = unit or record["metric"]["unit"].text() or record["metric"]["extra_info"]["unit"].text()
    likely = next((better for better, words in _LIKELY.items() if re.search(words, name.lower())), "")
    with record["metric"]["name"].blamed():
        return quantity(source, [name, metric], unit, metric=name, likely=likely)


def _is_result(record: Node) -> bool:
    """Averages and Inductor's counters are not."""
    if not (record.has("metric") and record["metric"].has("name")):
        raise record.error("is not a v3 record: it needs benchmark, model, and a metric with a name.")
    metric, extra = record["metric"]["name"].text(), _scalars(record["metric"]["extra_info"])
    if _from_inductor(record):
        return metric in inductor_csv.METRICS or metric == "accuracy"
    is_average = (
        metric.endswith("-avg")
        or extra.get("aggregation")
        or extra.get("input_shape") in ("average", "x_average")
    )
    return not (is_average and _from_tritonbench(record))


def _case_names(found: list[Node]) -> list[str]:
    """Records that differ only in what their name leaves out get a digest, so as not to be pooled."""
    names = [_name_parts(record) for record in found]
    plain = [case_name(*parts) for parts in names]
    configurations = [
        json.dumps([record[part].value for part in ("benchmark", "model", "inputs")], sort_keys=True)
        for record in found
    ]
    seen: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for record, name, configuration in zip(found, plain, configurations, strict=True):
        where = record["head_sha"].text(), record["timestamp"].text(), _target(record)
        seen[name, record["metric"]["name"].text(), *where].add(configuration)
    clashing = {key[0] for key, different in seen.items() if len(different) > 1}
    return [
        case_name(benchmark, parameters | {"config": digest(configuration)}) if name in clashing else name
        for name, (benchmark, parameters), configuration in zip(plain, names, configurations, strict=True)
    ]


def _name_parts(record: Node) -> tuple[str, dict[str, str]]:
    benchmark, model = record["benchmark"], record["model"]
    parameters = _scalars(benchmark["extra_info"]) | _scalars(model["extra_info"])
    if _from_inductor(record):
        # It lists its whole command line, and a batch size that is 0 for a model that failed.
        checked = "accuracy" in record["metric"]["name"].text() or parameters.get("accuracy") == "true"
        parameters = {k: v for k, v in parameters.items() if k in _INDUCTOR_SETTINGS and v != "false"}
        parameters["check"] = "accuracy" if checked else ""
    elif benchmark["extra_info"].has("args"):
        parameters |= _scalars(benchmark["extra_info"]["args"])
    parameters |= {
        k: v
        for k, v in _scalars(record["metric"]["extra_info"]).items()
        if re.match("method|input|shape|x$", k)
    }
    if isinstance(record["inputs"].value, dict):
        for name, described in record["inputs"].fields():
            parts = _scalars(described) | (
                _scalars(described["extra_info"]) if described.has("extra_info") else {}
            )
            parameters[name] = " ".join(parts[key] for key in sorted(parts)) or _scalars(
                record["inputs"]
            ).get(name, "")
    stated = {"mode": benchmark["mode"], "dtype": benchmark["dtype"], "backend": model["backend"]}
    parameters |= {key: node.text() for key, node in stated.items() if node.text() not in ("", "unknown")}
    name = "/".join(filter(None, (benchmark["name"].text(), model["name"].text())))
    return name or model["name"].name(), parameters


def _scalars(node: Node) -> dict[str, str]:
    """The short values of an object that may tell one case from another."""
    texts = {}
    for key, child in node.fields() if isinstance(node.value, dict) else ():
        if not isinstance(child.value, dict) and not _INCIDENTAL.search(key):
            text = json.dumps(child.value) if isinstance(child.value, list) else child.text()
            if len(text) <= 120 and not text.startswith("{"):
                texts[key] = text
    return texts


def _target(record: Node) -> str:
    """A runner's name is usually a host's, which says nothing of the hardware."""
    runners = record["runners"].entries() if isinstance(record["runners"].value, list) else []
    described = [runner[key].text() for runner in runners[:1] for key in ("gpu_info", "type")]
    for device in (*described, record["benchmark"]["extra_info"]["arch"].text()):
        if re.search(r"(?i)nvidia|instinct|radeon|tesla|^(?:[ahb]\d{2,3}g?|mi\d{3}x?)\b", device):
            return name_of_device(device)
    if described and re.match(r"(?i)ios|ipados|android", described[1]):
        return name_of_device(runners[0]["name"].name())
    return ""
