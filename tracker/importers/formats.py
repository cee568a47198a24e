"""The formats, and which of them a file is in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tracker.errors import InputError, suggestion
from tracker.importers import (
    action_benchmark,
    google_benchmark,
    inductor_csv,
    junit,
    nvbench,
    plain_csv,
    pytest_benchmark,
    pytorch_v3,
    triton_report,
    tritonbench,
    wide_csv,
)
from tracker.importers.json_nodes import Node, is_json, parse_json, records
from tracker.importers.source import FileError, NoResults, Source
from tracker.importers.table import Table
from tracker.importers.xml_tree import is_xml, parse_xml
from tracker.model import Attempt


@dataclass(frozen=True)
class Format:
    name: str
    syntax: str
    recognises: Callable[[Any], bool]
    read: Callable[[Any, Source], Iterator[Attempt]]
    from_file_name: Callable[[Source], object] = lambda source: ""  # what case names take from it
    dated_runs: bool = False  # `process` identifies a run, in whichever copy of the file it appears


# In the order that they are tried.
FORMATS = (
    Format("csv", "CSV", plain_csv.recognises, plain_csv.read),
    Format("inductor", "CSV", inductor_csv.recognises, inductor_csv.read, inductor_csv.configuration),
    Format("tritonbench", "CSV", tritonbench.recognises_csv, tritonbench.read_csv, tritonbench.operator_name),
    Format("wide-csv", "CSV", wide_csv.recognises, wide_csv.read),
    Format(
        "triton-perf-report",
        "CSV",
        triton_report.recognises,
        triton_report.read,
        triton_report.benchmark_name,
    ),
    Format("nvbench", "JSON", nvbench.recognises, nvbench.read),
    Format("pytest-benchmark", "JSON", pytest_benchmark.recognises, pytest_benchmark.read),
    Format("google-benchmark", "JSON", google_benchmark.recognises, google_benchmark.read),
    Format("tritonbench", "JSON", tritonbench.recognises_json, tritonbench.read_json),
    Format("pytorch-v3", "JSON", pytorch_v3.recognises, pytorch_v3.read),
    Format(
        "github-action-benchmark",
        "JSON",
        action_benchmark.recognises_history,
        action_benchmark.read_history,
        dated_runs=True,
    ),
    Format(
        "github-action-benchmark", "JSON", action_benchmark.recognises_custom, action_benchmark.read_custom
    ),
    Format("junit", "XML", junit.recognises, junit.read),
)
NAMES = tuple(dict.fromkeys(known.name for known in FORMATS))


def check_format_name(name: str) -> None:
    if name and name not in NAMES:
        raise InputError(f"Unknown format '{name}'. {suggestion(name, NAMES)}")


def read_source(source: Source) -> tuple[Format, Iterator[Attempt]]:
    """The attempts are read as they are asked for, and lack whatever the file does not say."""
    document: Any
    if is_xml(source.text):
        syntax, document = "XML", parse_xml(source.text)
    elif is_json(source.text):
        syntax, document = "JSON", parse_json(source.text)
        if not document:
            raise FileError("is cut off before its JSON.")
    elif (ending := source.path.suffix.lower()) in (".json", ".jsonl", ".xml") and not source.options.format:
        raise FileError(f"does not begin like a {ending} file of results. If it is a table, add --format.", 1)
    else:
        syntax, document = "CSV", Table(source)
    chosen = _choose(syntax, document, source.options.format)
    return chosen, _read(chosen, document, source)


def _choose(syntax: str, document: Any, asked: str) -> Format:
    candidates = [known for known in FORMATS if known.syntax == syntax and asked in ("", known.name)]
    if not candidates:
        raise FileError(f"is {syntax}, which --format {asked} is not.")
    if not asked and (hint := _near_miss(document)):
        raise FileError(hint)
    if chosen := next((known for known in candidates if known.recognises(document)), None):
        return chosen
    if asked:
        return candidates[-1]  # whose reader says what is amiss
    if syntax == "JSON" and document[0].value == []:
        raise NoResults("holds no results.")
    names = ", ".join(dict.fromkeys(known.name for known in candidates))
    raise NoResults(f"is {syntax}, but has no records of a known format ({names}).")


def _near_miss(document: Table | list[Node] | object) -> str:
    """Files that would pass for another format, or whose tool can write a better one."""
    if isinstance(document, Table):
        if {"real_time", "cpu_time", "iterations"} <= set(document.keys):
            return "is Google Benchmark's CSV. Import its JSON: --benchmark_out_format=json."
        if {"benchmark", "device_name", "skipped"} <= set(document.keys):
            return "is nvbench's CSV. Import its JSON: --json."
    elif isinstance(document, list) and any(
        record.has("metric", "actual") for record in records(document[:1])
    ):
        return "has PyTorch's older v2 records (a flat `metric` and `actual`). Only v3 is read."
    return ""


def _read(chosen: Format, document: Any, source: Source) -> Iterator[Attempt]:
    try:
        yield from chosen.read(document, source)
    except FileError as error:
        if isinstance(document, Table):
            error.line = error.line or document.line
        raise
