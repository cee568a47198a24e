"""tritonbench's CSV and JSON, which hold the same table: inputs by backends and metrics."""

import re
from collections.abc import Iterator
from typing import Any

from tracker.importers.parsing import cells, per_run
from tracker.importers.parsing.attempt_builder import AttemptBuilder
from tracker.importers.parsing.input_file import FileError, InputFile
from tracker.importers.parsing.json_nodes import JsonNode
from tracker.importers.parsing.metric_units import MetricSpec, resolve_metric, split_unit
from tracker.importers.parsing.names import case_name, clean_name
from tracker.importers.parsing.namesakes import Namesakes
from tracker.importers.parsing.origin import details_of, environment_in, flattened, settings_in
from tracker.importers.parsing.table import CsvTable, column_key
from tracker.model.facts import Attempt, Outcome
from tracker.targets import name_of_device

METRICS = {
    "latency": MetricSpec.known("time", "ms"),
    "walltime": MetricSpec.known("wall_time", "ms"),
    "compile_time": MetricSpec.known("compile_time", "ms"),
    "tflops": MetricSpec.known("tflops", "TFLOP/s"),
    "gbps": MetricSpec.known("gbps", "GB/s"),
    "speedup": MetricSpec.known("speedup", "speedup"),
    "nsys_gpu_speedup": MetricSpec.known("nsys_gpu_speedup", "speedup"),
    "gpu_peak_mem": MetricSpec.known("peak_memory", "GB"),
    "cpu_peak_mem": MetricSpec.known("cpu_peak_memory", "GB"),
    "mem_footprint_compression_ratio": MetricSpec.known("mem_footprint_compression_ratio", "x", "higher"),
}
_CHECKS = ("accuracy", "determinism")
_DETERMINISM = MetricSpec.known("determinism", "", "higher")
_SETTINGS = ("conda_env",)  # which Triton a nightly job ran
_NOT_RESULTS = re.compile(
    r"(?:best_config|all_configs|kernel_source_hash|hw_roofline|\w+_(?:trace|rep|ir))\b"
)
_KEY = re.compile(r"(?s)tritonbench_([^\[]+)\[x_(.*)\]_([^\]]*)")


class BackendResults:
    """One backend's cells for one input."""

    def __init__(self, file: InputFile, zero_is_blank: bool = False) -> None:
        """`zero_is_blank` is for its v3 records, in which an error and an empty cell are both 0."""
        self._file, self._builder, self._zero_is_blank = file, AttemptBuilder(), zero_is_blank
        self._zero: MetricSpec | None = None
        self._checks: list[tuple[Outcome, str]] = []
        self._cells = 0
        self._is_deterministic: bool | None = None

    def add(self, metric: str, value: float | str | None) -> None:
        builder, first = self._builder, self._cells == 0
        self._cells += 1
        if value is None or value == "":
            return
        if isinstance(value, str):
            if metric in _CHECKS and value.lower() in ("true", "pass", "false", "fail"):
                self.add(metric, float(value.lower() in ("true", "pass")))
            elif metric == "determinism" and column_key(value) == "non_deterministic":
                self._is_deterministic = False
            # An error stands in the backend's first cell, whichever metric that is.
            elif (
                metric in METRICS
                or metric in _CHECKS
                or metric == "error_msg"
                or (first and _is_error(value))
            ):
                builder.add_text(value)
        elif metric == "pass":  # a nightly run's result for a whole operator
            builder.report(
                *((Outcome.PASSED, "") if value else (Outcome.FAILED, "the operator failed to run"))
            )
        elif metric in _CHECKS:
            check = (Outcome.PASSED, "") if value else (Outcome.WRONG_RESULT, f"failed the {metric} check")
            self._checks.append(check)
            if metric == "determinism":
                self._is_deterministic = bool(value)
        elif not _NOT_RESULTS.match(metric):
            spec = METRICS.get(metric) or resolve_metric(
                self._file, [metric], split_unit(metric)[1], metric=metric, likely="unknown"
            )
            decisive = metric == "latency" or (metric == "speedup" and not self._zero_is_blank)
            if value == 0 and not decisive and (self._zero_is_blank or metric in METRICS):
                self._zero = spec  # an operator with no FLOP count has not failed
            else:
                builder.add(spec, value, zero_fails=metric in METRICS)

    def attempt(self, case: str, **fields: Any) -> Attempt:
        if self._zero and not self._builder.samples:
            self._builder.add(self._zero, 0, zero_fails=True)
        if self._is_deterministic is not None:
            # Its runs agree within the tolerance, so it is no failure. As a metric, only its loss blocks.
            self._builder.add(_DETERMINISM, float(self._is_deterministic))
            if not self._is_deterministic:
                self._builder.report(
                    Outcome.PASSED, "non_deterministic: its runs differ, within the tolerance"
                )
        for check in self._checks:  # last, so that a backend that never ran is not called wrong
            self._builder.report(*check)
        return self._builder.attempt(case, **fields)


def _is_error(text: str) -> bool:
    return not text.startswith(("{", "[", "/")) and cells.outcome_in(text) not in (None, Outcome.MISSING)


def recognises_csv(table: CsvTable) -> bool:
    metrics = [heading.rpartition("-")[2].lower() for heading in table.header[1:] if "-" in heading]
    if table.column("commit", "timestamp", "time", "date") is not None:
        return False
    named = bool(metrics and re.fullmatch(r"op_.+_\w{8}", table.file.path.stem))
    return named or any(metric in METRICS or metric in _CHECKS for metric in metrics)


def operator_name(file: InputFile) -> str:
    """The file is `op_<name>_<random>.csv`, and the eight random characters may include `_`."""
    stem = file.path.stem
    named = re.fullmatch(r"op_(.+)_\w{8}", stem) or re.fullmatch(r"op_(.+)_[^_]+", stem)
    return file.options.name or (named[1] if named else stem.removeprefix("op_"))


def file_label(name: str) -> str:
    """The operator is in the case's name already, and eight last characters are probably random."""
    return per_run.settings_label(name) if re.fullmatch(r"op_.+_\w{8}", name) else per_run.file_label(name)


def read_csv(table: CsvTable, file: InputFile) -> Iterator[Attempt]:
    # A column with no backend, such as hw_roofline, describes the input.
    columns = {c: heading.rsplit("-", 1) for c, heading in enumerate(table.header) if c and "-" in heading}
    if table.header[0].rpartition("-")[2] in (*METRICS, *_CHECKS) and "-" in table.header[0]:
        raise FileError(f"the first column must be the input, not '{table.header[0]}'.")
    table.refuse_repeated_names(columns)
    table.number_columns, operator = list(columns), operator_name(file)
    namesakes = Namesakes(file)
    for row in table.rows():
        x = row[0].strip()
        # --simple-output ends with a row of averages that has no label.
        unlabelled = "," in x and not any(row[1:]) and not x.strip("0123456789.,e-")
        if x.lower() in ("average", "hashes", "total") or unlabelled:
            continue
        if not x:
            raise FileError("the row has no input in its first column.")
        backends: dict[str, BackendResults] = {}
        for column, (backend, metric) in columns.items():
            cell = row[column].partition("(±")[0].strip()
            value = table.number(cell)
            results = backends.setdefault(backend, BackendResults(file))
            results.add(metric.lower(), cell if value is None else value)
        for backend, results in backends.items():
            yield results.attempt(namesakes.next_name(case_name(operator, {"backend": backend, "x": x})))


def _metrics_of(document: JsonNode) -> JsonNode:
    return document["metrics"] if document.has("metrics") else document


def recognises_json(nodes: list[JsonNode]) -> bool:
    metrics = _metrics_of(nodes[0]).value
    return isinstance(metrics, dict) and any(key.startswith("tritonbench_") for key in metrics)


def read_json(nodes: list[JsonNode], file: InputFile) -> Iterator[Attempt]:
    for document in nodes:
        environment = document["env"]
        cases: dict[str, BackendResults] = {}
        for key, node in _metrics_of(document).fields():
            if status := re.fullmatch(r"tritonbench_([^\[]+)-pass", key):
                results = cases[clean_name(status[1].removesuffix("_fwd"))] = BackendResults(file)
                results.add("pass", node.number())
            parts = _KEY.fullmatch(key)
            if not parts or key.endswith("-avg"):
                continue
            x, _, backend = parts[2].rpartition("-")
            if x in ("average", "hashes") or not parts[3] or isinstance(node.value, dict):
                continue
            # The CSV cannot name the mode, so the default one is left out of both.
            case = case_name(parts[1].removesuffix("_fwd"), {"backend": backend, "x": x})
            results = cases.setdefault(case, BackendResults(file))
            for entry in node.entries() if isinstance(node.value, list) else [node]:
                results.add(clean_name(parts[3]), entry.number_or_text())
        device = environment["device"].text()
        target = name_of_device(device) if device not in ("", "unknown", "cuda") else ""
        about = dict(flattened(environment.value or {}))
        fields = {
            "started": cells.time_if_clear(about.get("benchmark_date", "")) or 0.0,
            "environment": _environment(about),
            "details": details_of(settings_in({key: about[key] for key in _SETTINGS if key in about})),
        }
        # A nightly file names three commits (Triton, PyTorch, tritonbench), so the user must say which.
        yield from (results.attempt(case, target=target, **fields) for case, results in cases.items())


def _environment(about: dict[str, str]) -> dict[str, str]:
    """Triton and PyTorch are often built from source, and then known only by their commits."""
    commits = {f"{name}_version": about.get(f"{name}_commit", "")[:12] for name in ("pytorch", "triton")}
    device = {"device": about["device"]} if about.get("device") not in (None, "", "unknown", "cuda") else {}
    return environment_in(commits) | environment_in(about) | device
