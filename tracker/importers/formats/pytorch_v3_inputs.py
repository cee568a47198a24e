"""Takes apart a v3 record whose values are not samples, but one for each entry of a list beside them."""

from dataclasses import replace
from typing import Any

from tracker.importers.formats.pytorch_v3_cases import from_helion, unlisted_fields
from tracker.importers.parsing import per_run
from tracker.importers.parsing.json_nodes import JsonNode
from tracker.importers.parsing.origin import flattened


def record_for_each_input(record: JsonNode) -> list[JsonNode]:
    """Each has one value, and names its input in the model's extra information."""
    values = record["metric"]["benchmark_values"].value
    if not isinstance(values, list) or not values:
        return [record]
    lists = _lists_of_inputs(record, len(values))
    if len(values) == 1:
        # A lone input stays out of the name, so that its stored series continues.
        lone = {key: inputs[0] for key, inputs in lists.items()}
        return [replace(record, value=record.value | lone)]
    if not lists and from_helion(record):
        if record["shape"].value:
            raise record["shape"].error(f"must have an entry for each of the {len(values)} values.")
        lists = {"input": list(range(1, len(values) + 1))}  # its earlier versions list no shapes
    if not lists:
        return [record]
    records = []
    for place, value in enumerate(values):
        metric = _without(record["metric"], lists)
        metric["extra_info"] = _without(record["metric"]["extra_info"], lists)
        metric["benchmark_values"] = [value]
        model = _without(record["model"], {})
        model["extra_info"] = _without(record["model"]["extra_info"], {})
        for key, inputs in lists.items():
            model["extra_info"].update(flattened(inputs[place], key))
        records.append(replace(record, value=_without(record, lists) | {"metric": metric, "model": model}))
    return records


def _lists_of_inputs(record: JsonNode, count: int) -> dict[str, list[Any]]:
    candidates = unlisted_fields(record) | unlisted_fields(record["metric"])
    for key, value in _without(record["metric"]["extra_info"], {}).items():
        # Here a list of numbers is one shape, unless its key is a plural.
        if isinstance(value, list) and (key.endswith("s") or not all(type(item) is int for item in value)):
            candidates[key] = value
    lists = {}
    for key, value in candidates.items():
        is_as_long = isinstance(value, list) and len(value) == count
        if is_as_long and per_run.is_setting(key.removesuffix("s"), map(str, value)):
            lists[key] = value
    return lists


def _without(node: JsonNode, keys: dict[str, Any]) -> dict[str, Any]:
    fields = node.value if isinstance(node.value, dict) else {}
    return {key: value for key, value in fields.items() if key not in keys}
