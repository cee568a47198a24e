"""The formats, and which of them a file is in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tracker.errors import InputError, suggestion
from tracker.importers import column_roles
from tracker.importers.formats import (
    action_benchmark,
    google_benchmark,
    inductor_csv,
    junit,
    long_csv,
    nvbench,
    plain_csv,
    pytest_benchmark,
    pytorch_v3,
    triton_report,
    tritonbench,
    wide_csv,
)
from tracker.importers.parsing import per_run
from tracker.importers.parsing.input_file import (
    ROLES,
    FileError,
    InputFile,
    NoResults,
    Options,
    UnknownColumns,
    UnknownUnit,
)
from tracker.importers.parsing.json_nodes import JsonNode, is_json, parse_json, records
from tracker.importers.parsing.table import CsvTable, column_key
from tracker.importers.parsing.xml_tree import is_xml, parse_xml
from tracker.model.facts import Attempt


@dataclass(frozen=True)
class Format:
    name: str
    syntax: str
    recognises: Callable[[Any], bool]
    read: Callable[[Any, InputFile], Iterator[Attempt]]
    from_file_name: Callable[[InputFile], object] = lambda file: ""  # what case names take from it
    file_label: Callable[[str], str] = per_run.file_label  # what else its name says of its cases
    names_own_cases: bool = False  # people write it, and their names for cases are complete
    streams: bool = False  # it may have millions of attempts, whose order only appended rows change
    dated_runs: bool = False  # `process` identifies a run, in whichever copy of the file it appears


_LONG_TABLE = Format("csv", "CSV", long_csv.recognises, long_csv.read, names_own_cases=True)
_WIDE_TABLE = Format("wide-csv", "CSV", wide_csv.recognises, wide_csv.read, names_own_cases=True)
# In the order that they are tried.
FORMATS = (
    _LONG_TABLE,
    Format("csv", "CSV", plain_csv.recognises, plain_csv.read, names_own_cases=True, streams=True),
    Format("inductor", "CSV", inductor_csv.recognises, inductor_csv.read, inductor_csv.configuration),
    Format(
        "tritonbench",
        "CSV",
        tritonbench.recognises_csv,
        tritonbench.read_csv,
        tritonbench.operator_name,
        tritonbench.file_label,
    ),
    _WIDE_TABLE,
    Format(
        "triton-perf-report",
        "CSV",
        triton_report.recognises,
        triton_report.read,
        triton_report.benchmark_name,
        file_label=lambda name: "",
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


def check_options(options: Options) -> None:
    name = options.format
    if name and name not in NAMES:
        raise InputError(f"Unknown format '{name}'. {suggestion(name, NAMES)}")
    if options.names_columns and name not in ("", "csv", "wide-csv"):
        raise InputError(f"--column is for tables of your own, and --format {name} has fixed columns.")


def read_input(file: InputFile) -> tuple[Format, Iterator[Attempt]]:
    """The attempts are read as they are asked for, and lack whatever the file does not say."""
    document: Any
    if is_xml(file.text):
        syntax, document = "XML", parse_xml(file.text)
    elif is_json(file.text):
        syntax, document = "JSON", parse_json(file.text)
        if not document:
            raise FileError("is cut off before its JSON.")
    elif (ending := file.path.suffix.lower()) in (".json", ".jsonl", ".xml") and not file.options.format:
        raise FileError(f"does not begin like a {ending} file of results. If it is a table, add --format.", 1)
    elif ending == ".js" and not file.options.format:
        raise NoResults("is a script, and not github-action-benchmark's data.js.")
    else:
        syntax, document = "CSV", CsvTable(file)
    if syntax == "CSV" and file.options.names_columns:
        chosen = _by_named_columns(document)
    else:
        chosen = _choose(syntax, document, file.options.format)
    return chosen, _read(chosen, document, file)


def _by_named_columns(table: CsvTable) -> Format:
    options = table.file.options
    named = {column_key(heading) for heading in (*options.columns.values(), *options.parameters)}
    if len(named) > 1 and named.isdisjoint(table.keys):
        raise NoResults("has none of the columns that --column names.")
    return _LONG_TABLE if long_csv.recognises(table) else _WIDE_TABLE


def _choose(syntax: str, document: Any, asked: str) -> Format:
    candidates = [known for known in FORMATS if known.syntax == syntax and asked in ("", known.name)]
    if not candidates:
        raise FileError(f"is {syntax}, which --format {asked} is not.")
    if not asked and (hint := _near_miss(document)):
        raise FileError(hint)
    if chosen := next((known for known in candidates if known.recognises(document)), None):
        return chosen
    if asked:
        return candidates[-1]  # its reader will say what is wrong
    if syntax == "JSON" and document[0].value == []:
        raise NoResults("holds no results.")
    names = ", ".join(dict.fromkeys(known.name for known in candidates))
    raise NoResults(f"is {syntax}, but has no records of a known format ({names}).")


def _near_miss(document: CsvTable | list[JsonNode] | object) -> str:
    """Advice for a file that only resembles a known format. Empty for any other file."""
    if isinstance(document, CsvTable):
        if {"real_time", "cpu_time", "iterations"} <= set(document.keys):
            return "is Google Benchmark's CSV. Import its JSON: --benchmark_out_format=json."
        if {"benchmark", "device_name", "skipped"} <= set(document.keys):
            return "is nvbench's CSV. Import its JSON: --json."
    elif isinstance(document, list) and any(
        record.has("metric", "actual") for record in records(document[:1])
    ):
        return "has PyTorch's older v2 records (a flat `metric` and `actual`). Only v3 is read."
    return ""


def _read(chosen: Format, document: Any, file: InputFile) -> Iterator[Attempt]:
    try:
        if chosen is _WIDE_TABLE or chosen.read is triton_report.read:
            column_roles.refuse_long_table(document, rows_are_commits=chosen is _WIDE_TABLE)
        yield from chosen.read(document, file)
    except FileError as error:
        if isinstance(document, CsvTable):
            error.line = error.line or document.line
            may_be_long = isinstance(error, UnknownUnit) and chosen is _WIDE_TABLE
            if isinstance(error, UnknownColumns) or may_be_long:
                raise FileError(f"{error} {_column_advice(document)}", error.line) from None
        raise


def _column_advice(table: CsvTable) -> str:
    headings = ", ".join(filter(None, table.header))
    return (
        f"Its columns are {headings:.600}. For a table with a row for each result, give them roles, as in "
        "--column case=kernel --column param=size --column value=median_ms. "
        f"The roles are {', '.join(ROLES)}."
    )
