"""The performance and accuracy CSVs of PyTorch's benchmarks/dynamo, behind Inductor's dashboard."""

import re
from collections.abc import Iterator

from tracker.importers import cells
from tracker.importers.figures import Figures
from tracker.importers.names import case_name, clean_name
from tracker.importers.quantities import Quantity
from tracker.importers.source import FileError, Source
from tracker.importers.table import Table
from tracker.model import Attempt, Outcome

# The other columns are counters, or describe eager mode.
METRICS = {
    "speedup": Quantity.known("speedup", "speedup"),
    "abs_latency": Quantity.known("time", "ms"),
    "compilation_latency": Quantity.known("compile_time", "s"),
    "compression_ratio": Quantity.known("compression_ratio", "x", "higher"),
    "dynamo_peak_mem": Quantity.known("peak_memory", "GB"),
}
_DASHBOARD_NAME = re.compile(r"(.+?)_(?:torchbench|huggingface|timm_models)_")


def recognises(table: Table) -> bool:
    return {"dev", "name"} <= set(table.keys) and table.column(
        "speedup", "accuracy", "abs_latency"
    ) is not None


def configuration(source: Source) -> dict[str, str]:
    """One model is run in many ways, which only the file's name tells apart."""
    stem = source.path.stem
    compiler = _DASHBOARD_NAME.match(stem)
    words = re.split(r"[_.-]", stem)
    return {
        "compiler": source.options.name or (compiler[1] if compiler else ""),
        "dtype": next(
            (word for word in words if word in ("amp", "bfloat16", "float16", "float32", "quant")), ""
        ),
        "mode": next((word for word in words if word in ("training", "inference")), ""),
    }


def read(table: Table, source: Source) -> Iterator[Attempt]:
    columns = {key: column for key in ("accuracy", *METRICS) if (column := table.column(key)) is not None}
    at_device, at_name = table.column("dev"), table.column("name")
    if at_device is None or at_name is None:
        raise FileError("Inductor's CSV has the columns dev and name, and this table does not.")
    # Under one name, a wrong result beside a timing would read as a flake.
    shared = configuration(source) | {"check": "accuracy" if "accuracy" in columns else ""}
    table.number_columns = list(columns.values())
    for row in table.rows():
        model = clean_name(row[at_name])
        if cells.is_summary(row[at_device]) or cells.is_summary(model):
            continue
        if not model:
            raise FileError("the row has no name.")
        figures = Figures()
        for key, column in columns.items():
            cell = row[column].strip()
            value = table.number(cell)
            add_result(figures, key, cell if value is None else value)
        # A model that fails has a batch size of 0, so the size cannot be part of the name.
        yield figures.attempt(case_name(model, shared | {"device": row[at_device].strip()}))


def add_result(figures: Figures, key: str, value: float | str | None) -> None:
    if value is None or value == "":
        return
    if key == "accuracy":
        if value == "pass":
            figures.report(Outcome.PASSED)
        else:
            figures.add_text(value if isinstance(value, str) else f"failed: the accuracy is {value:g}")
    elif key not in METRICS:
        return
    elif isinstance(value, str):
        figures.add_text(value)
    elif key in ("speedup", "abs_latency"):
        figures.add(METRICS[key], value, zero_fails=True)
    elif value > 0 and not (figures.outcome and not figures.samples):  # 0 stands for "not measured"
        figures.add(METRICS[key], value)
