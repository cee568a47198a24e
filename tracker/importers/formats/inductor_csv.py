"""The performance and accuracy CSVs of PyTorch's benchmarks/dynamo, behind Inductor's dashboard."""

import math
import re
from collections.abc import Iterator

from tracker.importers.parsing import cells
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import FileError, InputFile
from tracker.importers.parsing.metric_units import MetricSpec
from tracker.importers.parsing.names import case_name, clean_name
from tracker.importers.parsing.namesakes import Namesakes
from tracker.importers.parsing.origin import details_of
from tracker.importers.parsing.table import CsvTable
from tracker.model.facts import Attempt, Outcome

# The other columns are counters, or describe eager mode.
METRICS = {
    "speedup": MetricSpec.known("speedup", "speedup"),
    "abs_latency": MetricSpec.known("time", "ms"),
    "compilation_latency": MetricSpec.known("compile_time", "s"),
    "compression_ratio": MetricSpec.known("compression_ratio", "x", "higher"),
    "dynamo_peak_mem": MetricSpec.known("peak_memory", "GB"),
}
_DASHBOARD_NAME = re.compile(r"(.+?)_(?:torchbench|huggingface|timm_models)_")


def recognises(table: CsvTable) -> bool:
    return {"dev", "name"} <= set(table.keys) and table.column(
        "speedup", "accuracy", "abs_latency"
    ) is not None


def configuration(file: InputFile) -> dict[str, str]:
    """One model is run in many ways, which only the file's name tells apart."""
    stem = file.path.stem
    compiler = _DASHBOARD_NAME.match(stem)
    words = re.split(r"[_.-]", stem)
    return {
        "compiler": file.options.name or (compiler[1] if compiler else ""),
        "dtype": next(
            (word for word in words if word in ("amp", "bfloat16", "float16", "float32", "quant")), ""
        ),
        "mode": next((word for word in words if word in ("training", "inference")), ""),
    }


def read(table: CsvTable, file: InputFile) -> Iterator[Attempt]:
    columns = {key: column for key in ("accuracy", *METRICS) if (column := table.column(key)) is not None}
    at_device, at_name = table.column("dev"), table.column("name")
    at_batch = table.column("batch_size")
    if at_device is None or at_name is None:
        raise FileError("Inductor's CSV has the columns dev and name, and this table does not.")
    # Accuracy checks get their own case name, or a wrong result beside a timing would look like a flake.
    shared = configuration(file) | {"check": "accuracy" if "accuracy" in columns else ""}
    table.number_columns = list(columns.values())
    namesakes = Namesakes(file)
    for row in table.rows():
        model = clean_name(row[at_name])
        if cells.is_summary(row[at_device]) or cells.is_summary(model):
            continue
        if not model:
            raise FileError("the row has no name.")
        builder = AttemptBuilder()
        for key, column in columns.items():
            cell = row[column].strip()
            value = table.number(cell)
            add_result(builder, key, cell if value is None else value)
        # A model that fails has a batch size of 0, so the size cannot be part of every name.
        batch = row[-1 if at_batch is None else at_batch].strip()
        details = details_of({"batch_size": batch} if batch.strip("0.") else {})
        case = case_name(model, shared | {"device": row[at_device].strip()})
        yield builder.attempt(namesakes.next_name(case, *details.values()), details=details)


def add_result(builder: AttemptBuilder, key: str, value: float | str | None) -> None:
    if value is None or value == "":
        return
    if key == "accuracy":
        if value == "pass":
            builder.report(Outcome.PASSED)
        else:
            builder.add_text(value if isinstance(value, str) else f"failed: the accuracy is {value:g}")
    elif key not in METRICS:
        return
    elif isinstance(value, str):
        builder.add_text(value)
    elif key in ("speedup", "abs_latency"):
        builder.add(METRICS[key], value, zero_fails=True)
    elif (value > 0 or math.isnan(value)) and not (builder.outcome and not builder.samples):
        # 0 stands for "not measured".
        builder.add(METRICS[key], value)
