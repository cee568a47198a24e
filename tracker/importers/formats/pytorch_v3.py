"""Records for PyTorch's benchmark database, schema v3. They have no status, unit or direction."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tracker.importers.formats import inductor_csv, tritonbench
from tracker.importers.formats.pytorch_v3_cases import (
    Identity,
    former_names,
    from_helion,
    from_inductor,
    identify,
    scalars,
)
from tracker.importers.formats.pytorch_v3_inputs import record_for_each_input
from tracker.importers.parsing import cells
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import InputFile
from tracker.importers.parsing.json_nodes import JsonNode, records
from tracker.importers.parsing.metric_units import MetricSpec, resolve_metric, split_unit
from tracker.importers.parsing.names import clean_name
from tracker.importers.parsing.namesakes import Namesakes
from tracker.importers.parsing.origin import details_of
from tracker.model.facts import Attempt, Outcome

_LIKELY = {
    "higher": r"throughput|speed_?up|bandwidth|accuracy|hit_rate|compression_ratio|utili[sz]ation",
    "lower": r"instruction|mem(?:ory)?(?:_|$)|error|loss|perplexity|graph_breaks",
}


@dataclass
class _ProcessResults:
    """The metrics that one process reported."""

    identity: Identity
    origin: Mapping[str, str]
    former_name: str
    builder: AttemptBuilder = field(default_factory=AttemptBuilder)
    from_tritonbench: tritonbench.BackendResults | None = None
    zero: MetricSpec | None = None
    started: float = 0.0


def recognises(nodes: list[JsonNode]) -> bool:
    return any(record.has("metric") and record["metric"].has("name") for record in records(nodes))


def read(nodes: list[JsonNode], file: InputFile) -> Iterator[Attempt]:
    found = []
    for record in filter(_is_result, records(nodes)):
        found += record_for_each_input(record)
    identities = identify(found)
    telling = _telling_keys(found, identities)
    cases: dict[tuple[Any, ...], _ProcessResults] = {}
    repeats: Counter[tuple[Any, ...]] = Counter()
    namesakes, former_namesakes = Namesakes(file), Namesakes(replace(file, notices={}))
    for record, identity, former in zip(found, identities, former_names(found, identities), strict=True):
        commit, time = clean_name(record["head_sha"].text()), cells.time_if_clear(record["timestamp"].text())
        file.describe_commit(commit, time, record["head_branch"].text())
        about = {**identity.environment, **identity.origin}
        settings = tuple(map(about.get, telling[identity.case]))
        metric = clean_name(record["metric"]["name"].name())
        apart = commit, identity.target, settings, metric, time, identity.run_marks
        name = namesakes.next_name(identity.case, apart)
        former = former_namesakes.next_name(former, apart)
        key: tuple[Any, ...] = commit, identity.target, name, settings
        repeats[*key, metric] += 1  # a second record of a metric is marked as another run's
        if (key := (*key, repeats[*key, metric])) not in cases:
            cases[key] = _ProcessResults(identity, identity.origin, former)
        case = cases[key]
        case.started = time or 0.0
        # What differs between a process's metrics describes those, and not the case.
        case.origin = {
            name: value for name, value in case.origin.items() if identity.origin.get(name) == value
        }
        _add_values(case, record, metric, file)
    for (commit, target, name, *_), case in cases.items():
        if case.zero and not any(map(any, case.builder.samples.values())):
            case.builder.add(case.zero, 0, zero_fails=True)
        attempt = (case.from_tritonbench or case.builder).attempt(name, commit=commit, target=target)
        attempt.started, attempt.environment = case.started, case.identity.environment
        attempt.details = details_of(case.origin, "" if case.former_name == name else case.former_name)
        yield attempt


def _telling_keys(found: Sequence[JsonNode], identities: Sequence[Identity]) -> dict[str, list[str]]:
    """For each case, the keys in which two of its records for one commit and metric differ."""
    first: dict[tuple[str, ...], Identity] = {}
    keys: dict[str, set[str]] = {identity.case: set() for identity in identities}
    for record, identity in zip(found, identities, strict=True):
        place = record["head_sha"].text(), record["metric"]["name"].text(), identity.target, identity.case
        if (other := first.setdefault(place, identity)) is not identity:
            for facts, others in ((identity.origin, other.origin), (identity.environment, other.environment)):
                keys[identity.case] |= {key for key, _ in facts.items() ^ others.items()}
    return {case: sorted(some) for case, some in keys.items()}


def _add_values(case: _ProcessResults, record: JsonNode, metric: str, file: InputFile) -> None:
    values = [value for node in _values(record) if (value := node.number_or_text()) is not None]
    if _from_tritonbench(record):
        case.from_tritonbench = case.from_tritonbench or tritonbench.BackendResults(file, zero_is_blank=True)
        for value in values:
            case.from_tritonbench.add(metric, value)
    elif from_inductor(record):
        for value in values:
            inductor_csv.add_result(case.builder, metric, value)
    else:
        spec = None
        for value in values:
            if isinstance(value, str):
                if value.lower() in ("pass", "passed", "ok", "success"):
                    case.builder.report(Outcome.PASSED)
                elif outcome := cells.outcome_in(value):
                    case.builder.report(outcome, value)
                else:
                    raise record["metric"].error(f"has the value '{value:.60}', which is not a number.")
                continue
            spec = spec or _metric_spec(record, metric, file)
            # A case of Helion's has several backends' speed-ups, and one that failed leaves the others.
            may_be_blank = spec.unit.name != "x" or from_helion(record)
            if not any(values) and spec.cannot_be_zero and may_be_blank:
                case.zero = spec  # a failure, unless the case's other metrics show that it ran
            else:
                case.builder.add(spec, value, zero_fails=spec.cannot_be_zero)


def _from_tritonbench(record: JsonNode) -> bool:
    return "tritonbench" in f"{record['benchmark']['name'].text()} {record['model']['type'].text()}".lower()


def _values(record: JsonNode) -> list[JsonNode]:
    metric = record["metric"]
    values = (
        metric["benchmark_values"]
        if metric["benchmark_values"].value
        else metric["extra_info"]["benchmark_values"]
    )
    if isinstance(values.value, str) and values.value.startswith("["):  # a list, flattened to text
        words = re.findall(r"[^\[\]'\",\s][^\[\]'\",]*", values.value)
        values = JsonNode(words, values.document, values.start, values.path)
    return values.entries() if isinstance(values.value, list | None) else [values]


def _metric_spec(record: JsonNode, metric: str, file: InputFile) -> MetricSpec:
    name, unit = split_unit(metric)
    unit = unit or record["metric"]["unit"].text() or record["metric"]["extra_info"]["unit"].text()
    likely = next((better for better, words in _LIKELY.items() if re.search(words, name.lower())), "")
    with record["metric"]["name"].blamed():
        return resolve_metric(file, [name, metric], unit, metric=name, likely=likely)


def _is_result(record: JsonNode) -> bool:
    """Averages and Inductor's counters are not."""
    if not (record.has("metric") and record["metric"].has("name")):
        raise record.error("is not a v3 record: it needs benchmark, model, and a metric with a name.")
    metric, extra = record["metric"]["name"].text(), scalars(record["metric"]["extra_info"])
    if from_inductor(record):
        return metric in inductor_csv.METRICS or metric == "accuracy"
    is_average = (
        metric.endswith("-avg")
        or extra.get("aggregation")
        or extra.get("input_shape") in ("average", "x_average")
    )
    return not (is_average and _from_tritonbench(record))
