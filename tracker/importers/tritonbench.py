"""tritonbench's CSV and JSON, which hold the same table: inputs by backends and metrics."""

import re
from collections.abc import Iterator

from tracker.importers import cells
from tracker.importers.figures import Figures
from tracker.importers.json_nodes import Node
from tracker.importers.names import case_name, clean_name
from tracker.importers.quantities import Quantity, quantity, split_unit
from tracker.importers.source import FileError, Source
from tracker.importers.table import Table
from tracker.model import Attempt, Outcome
from tracker.targets import name_of_device

METRICS = {
    "latency": Quantity.known("time", "ms"),
    "walltime": Quantity.known("wall_time", "ms"),
    "compile_time": Quantity.known("compile_time", "ms"),
    "tflops": Quantity.known("tflops", "TFLOP/s"),
    "gbps": Quantity.known("gbps", "GB/s"),
    "speedup": Quantity.known("speedup", "speedup"),
    "nsys_gpu_speedup": Quantity.known("nsys_gpu_speedup", "speedup"),
    "gpu_peak_mem": Quantity.known("peak_memory", "GB"),
    "cpu_peak_mem": Quantity.known("cpu_peak_memory", "GB"),
    "mem_footprint_compression_ratio": Quantity.known("mem_footprint_compression_ratio", "x", "higher"),
}
_CHECKS = ("accuracy", "determinism")
_NOT_RESULTS = re.compile(
    r"(?:best_config|all_configs|kernel_source_hash|hw_roofline|\w+_(?:trace|rep|ir))\b"
)
_KEY = re.compile(r"(?s)tritonbench_([^\[]+)\[x_(.*)\]_([^\]]*)")


class Results:
    """One backend's cells for one input."""

    def __init__(self, source: Source, zero_is_blank: bool = False) -> None:
        """`zero_is_blank` is for its v3 records, in which an error and an empty cell are both 0."""
        self._source, self._figures, self._zero_is_blank = source, Figures(), zero_is_blank
        self._zero: Quantity | None = None
        self._checks: list[tuple[Outcome, str]] = []
        self._cells = 0

    def add(self, metric: str, value: float | str | None) -> None:
        figures, first = self._figures, self._cells == 0
        self._cells += 1
        if value is None or value == "":
            return
        if isinstance(value, str):
            if metric in _CHECKS and value.lower() in ("true", "pass", "false", "fail"):
                self.add(metric, float(value.lower() in ("true", "pass")))
            # An error stands in the backend's first cell, whichever metric that is.
            elif metric in METRICS or metric == "error_msg" or (first and _is_error(value)):
                figures.add_text(value)
        elif metric == "pass":  # a nightly's word on a whole operator
            figures.report(
                *((Outcome.PASSED, "") if value else (Outcome.FAILED, "the operator failed to run"))
            )
        elif metric in _CHECKS:
            check = (Outcome.PASSED, "") if value else (Outcome.WRONG_RESULT, f"failed the {metric} check")
            self._checks.append(check)
        elif not _NOT_RESULTS.match(metric):
            measured = METRICS.get(metric) or quantity(
                self._source, [metric], split_unit(metric)[1], metric=metric, likely="unknown"
            )
            decisive = metric == "latency" or (metric == "speedup" and not self._zero_is_blank)
            if value == 0 and not decisive and (self._zero_is_blank or metric in METRICS):
                self._zero = measured  # an operator with no FLOP count has not failed
            else:
                figures.add(measured, value, zero_fails=metric in METRICS)

    def attempt(self, case: str, **fields: str) -> Attempt:
        if self._zero and not self._figures.samples:
            self._figures.add(self._zero, 0, zero_fails=True)
        for check in self._checks:  # last, so that a backend that never ran is not called wrong
            self._figures.report(*check)
        return self._figures.attempt(case, **fields)


def _is_error(text: str) -> bool:
    return not text.startswith(("{", "[", "/")) and cells.outcome_in(text) not in (None, Outcome.MISSING)


def recognises_csv(table: Table) -> bool:
    metrics = [heading.rpartition("-")[2].lower() for heading in table.header[1:] if "-" in heading]
    if table.column("commit", "timestamp", "time", "date") is not None:
        return False
    named = bool(metrics and re.fullmatch(r"op_.+_\w{8}", table.source.path.stem))
    return named or any(metric in METRICS or metric in _CHECKS for metric in metrics)


def operator_name(source: Source) -> str:
    """The file is `op_<name>_<random>.csv`, and the eight random characters may include `_`."""
    stem = source.path.stem
    named = re.fullmatch(r"op_(.+)_\w{8}", stem) or re.fullmatch(r"op_(.+)_[^_]+", stem)
    return source.options.name or (named[1] if named else stem.removeprefix("op_"))


def read_csv(table: Table, source: Source) -> Iterator[Attempt]:
    # A column with no backend, such as hw_roofline, describes the input.
    columns = {c: heading.rsplit("-", 1) for c, heading in enumerate(table.header) if c and "-" in heading}
    if table.header[0].rpartition("-")[2] in (*METRICS, *_CHECKS) and "-" in table.header[0]:
        raise FileError(f"the first column must be the input, not '{table.header[0]}'.")
    table.number_columns, operator = list(columns), operator_name(source)
    for row in table.rows():
        x = row[0].strip()
        unlabelled = (
            "," in x and not any(row[1:]) and not x.strip("0123456789.,e-")
        )  # --simple-output's averages
        if x.lower() in ("average", "hashes", "total") or unlabelled:
            continue
        if not x:
            raise FileError("the row has no input in its first column.")
        backends: dict[str, Results] = {}
        for column, (backend, metric) in columns.items():
            cell = row[column].partition("(±")[0].strip()
            value = table.number(cell)
            results = backends.setdefault(backend, Results(source))
            results.add(metric.lower(), cell if value is None else value)
        for backend, results in backends.items():
            yield results.attempt(case_name(operator, {"backend": backend, "x": x}))


def _metrics_of(document: Node) -> Node:
    return document["metrics"] if document.has("metrics") else document


def recognises_json(nodes: list[Node]) -> bool:
    metrics = _metrics_of(nodes[0]).value
    return isinstance(metrics, dict) and any(key.startswith("tritonbench_") for key in metrics)


def read_json(nodes: list[Node], source: Source) -> Iterator[Attempt]:
    for document in nodes:
        environment = document["env"]
        cases: dict[str, Results] = {}
        for key, node in _metrics_of(document).fields():
            if status := re.fullmatch(r"tritonbench_([^\[]+)-pass", key):
                results = cases[clean_name(status[1].removesuffix("_fwd"))] = Results(source)
                results.add("pass", node.number())
            parts = _KEY.fullmatch(key)
            if not parts or key.endswith("-avg"):
                continue
            x, _, backend = parts[2].rpartition("-")
            if x in ("average", "hashes") or not parts[3] or isinstance(node.value, dict):
                continue
            # The CSV cannot name the mode, so the default one is left out of both.
            case = case_name(parts[1].removesuffix("_fwd"), {"backend": backend, "x": x})
            results = cases.setdefault(case, Results(source))
            for entry in node.entries() if isinstance(node.value, list) else [node]:
                results.add(clean_name(parts[3]), entry.number_or_text())
        device = environment["device"].text()
        target = name_of_device(device) if device not in ("", "unknown", "cuda") else ""
        # Of the nightly's three commits (Triton, PyTorch, tritonbench), only the user knows the subject's.
        yield from (results.attempt(case, target=target) for case, results in cases.items())
