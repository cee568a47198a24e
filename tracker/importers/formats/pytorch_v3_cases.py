"""Whose result a v3 record is: its case, target and environment, from loosely used fields."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tracker.importers.parsing import per_run
from tracker.importers.parsing.input_file import FileError
from tracker.importers.parsing.json_nodes import JsonNode, parse_json
from tracker.importers.parsing.names import case_name, digest
from tracker.importers.parsing.origin import (
    environment_in,
    environment_key,
    flattened,
    settings_in,
    shortened,
)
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
_NAMING = ("name", "mode", "dtype", "backend")
# The schema's fields of a record, and of its benchmark and metric.
_SCHEMA = re.compile(
    r"benchmark|model|metric|inputs|runners|dependencies|head_sha|head_branch|timestamp|schema_version|repo|"
    r"name|mode|dtype|extra_info|benchmark_values|target_value|unit"
)
_GPU = re.compile(r"(?i)nvidia|instinct|radeon|tesla|^(?:[ahb]\d{2,3}g?|mi\d{3}x?)\b")


@dataclass(frozen=True)
class Identity:
    case: str
    target: str
    origin: Mapping[str, str]
    environment: Mapping[str, str]
    with_run_values: str  # the name, had per-run values been left in
    run_marks: str


def from_inductor(record: JsonNode) -> bool:
    return record["benchmark"]["name"].text() == "TorchInductor"


def from_helion(record: JsonNode) -> bool:
    return record["benchmark"]["name"].text() == "Helion Benchmark"


def unlisted_fields(node: JsonNode) -> dict[str, Any]:
    """Those that a producer has added to the schema's."""
    return {key: child.value for key, child in node.fields() if not _SCHEMA.fullmatch(key)}


def _run_marks(record: JsonNode, values: Mapping[str, str]) -> str:
    """What says that a record is of another run than its namesake, beside its time: a host, an id, a seed."""
    marks = [record["runners"].value]
    for key, value in values.items():
        is_mark = per_run.marks_a_run(key.rpartition(".")[2], value) or environment_key(key, value)
        if is_mark or per_run.without_ids(value) != value:
            marks.append([key, value])
    return json.dumps(marks)


def identify(found: Sequence[JsonNode]) -> list[Identity]:
    known: dict[str, Identity] = {}
    identities = []
    for record in found:
        about = [record[part].value for part in ("benchmark", "model", "inputs", "runners", "dependencies")]
        about += [unlisted_fields(record), _of_metric(record), "accuracy" in record["metric"]["name"].text()]
        key = json.dumps(about)
        identities.append(known.get(key) or known.setdefault(key, _identity(record)))
    return identities


def former_names(found: Sequence[JsonNode], identities: Sequence[Identity]) -> list[str]:
    """Release 0.1 gave a digest to the records of one file that differed in anything outside their names."""
    configurations = [
        json.dumps([record[part].value for part in ("benchmark", "model", "inputs")], sort_keys=True)
        for record in found
    ]
    seen: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for record, identity, configuration in zip(found, identities, configurations, strict=True):
        where = record["head_sha"].text(), record["timestamp"].text(), identity.target
        seen[identity.with_run_values, record["metric"]["name"].text(), *where].add(configuration)
    clashing = {key[0] for key, different in seen.items() if len(different) > 1}
    names = []
    for record, identity, configuration in zip(found, identities, configurations, strict=True):
        if (name := identity.with_run_values) in clashing:
            benchmark, parameters = _name_parts(record)
            name = case_name(benchmark, parameters | {"config": digest(configuration)})
        names.append(name)
    return names


def _identity(record: JsonNode) -> Identity:
    benchmark, parameters = _name_parts(record)
    lasting = {
        key: value
        for key, value in parameters.items()
        if not (per_run.marks_a_run(key, value) or environment_key(key, value))
        and per_run.without_ids(value) == value
        and not ("." in value and per_run.look_measured(key, [value]))
    }
    values, target = _configuration(record), _target(record)
    of_metric = dict(flattened(_of_metric(record)))
    # A metric's extra information is often more results. In a configuration, 0.25 is a setting.
    settings = settings_in(of_metric) | settings_in(values, short_fractions=True)
    if description := per_run.without_ids(values.get("description", "")):
        settings["description"] = shortened(description)
    runners = record["runners"].entries()[:1] if isinstance(record["runners"].value, list) else []
    runner = {key: node[key].text() for node in runners for key in ("name", "type", "gpu_info", "gpu_count")}
    origin = {key: value for key, value in settings.items() if key.rpartition(".")[2] not in lasting}
    if from_inductor(record) and origin.get("batch_size") == "0":
        del origin["batch_size"]
    hardware = {
        "gpus": runner.get("gpu_count"),
        "runner": not target and (runner.get("gpu_info") or runner.get("type")),
    }
    origin |= {key: per_run.without_run_marks(value) for key, value in hardware.items() if value}
    environment = environment_in(
        {"host": runner.get("name", "")} | of_metric | values | _dependencies(record)
    )
    if device := runner.get("gpu_info"):
        environment["device"] = device
    case, with_run_values = case_name(benchmark, lasting), case_name(benchmark, parameters)
    return Identity(
        case, target, origin, environment, with_run_values, _run_marks(record, values | of_metric)
    )


def _configuration(record: JsonNode) -> dict[str, str]:
    """All that the record says of its benchmark, model and inputs, under short keys."""
    values: dict[str, str] = {}
    model = {key: node.value for key, node in record["model"].fields() if key not in (*_NAMING, "extra_info")}
    parts = {part: _object(record[part]["extra_info"]) for part in ("benchmark", "model")}
    parts["record"] = unlisted_fields(record) | unlisted_fields(record["benchmark"])
    for part, value in (*parts.items(), ("", {"model": model, "inputs": record["inputs"].value or {}})):
        for key, text in flattened(value):
            values[key if values.get(key, text) == text else f"{part}.{key}"] = text
    return values


def _of_metric(record: JsonNode) -> dict[str, Any]:
    return unlisted_fields(record["metric"]) | _object(record["metric"]["extra_info"])


def _object(node: JsonNode) -> dict[str, Any]:
    """The schema allows only text in extra information, so producers put JSON in it."""
    parsed = dict(node.value) if isinstance(node.value, dict) else {}
    for key, value in list(parsed.items()):
        if isinstance(value, str) and value.startswith("{"):
            with contextlib.suppress(FileError):
                parsed[key] = parse_json(value)[0].value
    return parsed


def _dependencies(record: JsonNode) -> dict[str, str]:
    versions = {}
    for name, node in (
        record["dependencies"].fields() if isinstance(record["dependencies"].value, dict) else ()
    ):
        about = dict(flattened(node.value))
        if version := about.get("version") or about.get("sha", "")[:12] or about.get(""):
            versions[f"{name.rpartition('/')[2]}_version"] = version
    return versions


def _name_parts(record: JsonNode) -> tuple[str, dict[str, str]]:
    benchmark, model = record["benchmark"], record["model"]
    parameters = scalars(benchmark["extra_info"]) | scalars(model["extra_info"])
    if from_inductor(record):
        # It lists its whole command line, and a batch size that is 0 for a model that failed.
        checked = "accuracy" in record["metric"]["name"].text() or parameters.get("accuracy") == "true"
        parameters = {k: v for k, v in parameters.items() if k in _INDUCTOR_SETTINGS and v != "false"}
        parameters["check"] = "accuracy" if checked else ""
    elif benchmark["extra_info"].has("args"):
        parameters |= scalars(benchmark["extra_info"]["args"])
    parameters |= {
        k: v
        for k, v in scalars(record["metric"]["extra_info"]).items()
        if re.match("method|input|shape|x$", k)
    }
    if isinstance(record["inputs"].value, dict):
        for name, described in record["inputs"].fields():
            parts = scalars(described) | (
                scalars(described["extra_info"]) if described.has("extra_info") else {}
            )
            parameters[name] = " ".join(parts[key] for key in sorted(parts)) or scalars(record["inputs"]).get(
                name, ""
            )
    stated = {"mode": benchmark["mode"], "dtype": benchmark["dtype"], "backend": model["backend"]}
    parameters |= {key: node.text() for key, node in stated.items() if node.text() not in ("", "unknown")}
    name = "/".join(filter(None, (benchmark["name"].text(), model["name"].text())))
    return name or model["name"].name(), parameters


def scalars(node: JsonNode) -> dict[str, str]:
    """The short values of an object that may tell one case from another."""
    texts = {}
    for key, child in node.fields() if isinstance(node.value, dict) else ():
        if not isinstance(child.value, dict) and not _INCIDENTAL.search(key):
            text = json.dumps(child.value) if isinstance(child.value, list) else child.text()
            if len(text) <= 120 and not text.startswith("{"):
                texts[key] = text
    return texts


def _target(record: JsonNode) -> str:
    """A runner's name is usually a host's, which says nothing of the hardware."""
    runners = record["runners"].entries() if isinstance(record["runners"].value, list) else []
    described = [runner[key].text() for runner in runners[:1] for key in ("gpu_info", "type")]
    for device in (*described, record["benchmark"]["extra_info"]["arch"].text()):
        if _GPU.search(device):
            return name_of_device(device)
    if described and re.match(r"(?i)ios|ipados|android", described[1]):
        return name_of_device(runners[0]["name"].name())
    return ""
