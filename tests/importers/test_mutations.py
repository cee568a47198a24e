"""One result is tripled, or fails, in each of a commit's repeated files. The comparison is never green."""

import json
import os
import random

import pytest

from tests.importers.mutations import FAILED, Sample
from tests.importers.test_public_samples import OUTCOMES, SAMPLES
from tracker.compare.stored import compare_stored
from tracker.errors import ExitCode
from tracker.importers.detect_format import NAMES

# Pooled, their median would hide a change in the first or the last.
TIMES = (1.5, 7.5, 40.5)
WORDS = ("a", "b", "c")
SIZES = (64, 128, 256)
REPEATS = 3
# How many of a file's results are changed, one at a time. Raise it after a change to a reader.
MOST_CHANGED = int(os.environ.get("TRACKER_TEST_MUTATIONS", 2))


def entries(make, field, values):
    """Three that differ only in the field, which may be nested as `a.b`. With none, they share all."""
    made = [make(time) for time in TIMES]
    for entry, value in zip(made, values, strict=False):
        *path, key = field.split(".")
        for step in path:
            entry = entry.setdefault(step, {})
        entry[key] = value
    return made


def google(field, values):
    return {"context": {}, "benchmarks": entries(lambda t: {"name": "k", "real_time": t}, field, values)}


def pytest_benchmark(field, values):
    made = entries(lambda t: {"fullname": "k", "stats": {"median": t}}, field, values)
    return {"machine_info": {}, "benchmarks": made}


def nvbench(field, values):
    def state(time):
        summary = {"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": time}]}
        return {"device": 0, "summaries": [summary]}

    devices = [{"id": number, "name": "NVIDIA H200"} for number in range(3)]
    return {"devices": devices, "benchmarks": [{"name": "k", "states": entries(state, field, values)}]}


def custom(field, values):
    return entries(lambda t: {"name": "k", "value": t, "unit": "ms"}, field, values)


def data_js(field, values):
    return {
        "entries": {"s": [{"commit": {"id": "c"}, "date": 1706702400000, "benches": custom(field, values)}]}
    }


def v3(field, values):
    def record(time):
        metric = {"name": "latency_ms", "benchmark_values": [time]}
        return {"benchmark": {"name": "s"}, "model": {"name": "k"}, "metric": metric}

    return entries(record, field, values)


def helion(field, values):
    metrics = {"helion_speedup": list(TIMES), "helion_accuracy": [1.0] * 3}
    about = {"benchmark": {"name": "Helion Benchmark"}, "model": {"name": "k"}, field: list(values)}
    return [about | {"metric": {"name": name, "benchmark_values": found}} for name, found in metrics.items()]


def tritonbench_json(_, values):
    return {f"tritonbench_k_fwd[x_{x}-mine]_latency": time for x, time in zip(values, TIMES, strict=True)}


def table(header, row):
    def write(field, values):
        delimiter = ";" if ";" in header else ","
        lines = [header + delimiter * bool(field) + field]
        for place, time in enumerate(TIMES):
            lines.append(row.format(time) + (f"{delimiter}{values[place]}" if field else ""))
        return "\n".join(lines)

    return write


def junit(field, values):
    attributes = [f'{field}="{value}"' for value in values] or [""] * 3
    tests = "".join(f'<testcase classname="A" name="t" {more}/>' for more in attributes)
    return f'<testsuite name="s">{tests}</testsuite>'


SAME = {"": ()}
# In a table of one's own, rows that agree in everything are repeats.
COLUMNS = {"layout": WORDS, "n": SIZES, "dropout": (0.1, 0.2, 0.3)}
UNCLEAR_COLUMNS = {"label": WORDS, "ratio": (0.25, 0.5, 0.75), "bytes": SIZES, "nnz": (1234, 2345, 3456)}
V3_FIELDS = {
    **dict.fromkeys(
        ("shape", "benchmark.mode", "model.type", "metric.variant", "model.extra_info.label"), WORDS
    ),
    "metric.extra_info.ratio": (0.25, 0.5, 0.75),
    "inputs.x.extra_info.bytes": SIZES,
}
LONG = {"columns": {"case": "op", "value": "value"}}
# The format, its file's name, what writes one, the fields in which entries may differ, and options.
OWN = [
    (
        "google-benchmark",
        "r.json",
        google,
        SAME | {"label": WORDS, "threads": SIZES, "family_index": SIZES},
        {},
    ),
    (
        "google-benchmark",
        "r.json",
        google,
        {"per_family_instance_index": SIZES, "repetition_index": [0] * 3},
        {},
    ),
    ("pytest-benchmark", "r.json", pytest_benchmark, SAME | {"group": WORDS, "params.n": SIZES}, {}),
    ("nvbench", "r.json", nvbench, SAME | {"device": (0, 1, 2), "type_config_index": SIZES}, {}),
    ("github-action-benchmark", "r.json", custom, SAME | {"extra": WORDS, "unit": ("ms", "us", "s")}, {}),
    ("github-action-benchmark", "data.js", data_js, SAME | {"extra": WORDS}, {}),
    ("pytorch-v3", "r.json", v3, SAME | V3_FIELDS, {}),
    ("pytorch-v3", "r.json", helion, {"shape": ("8", "8", "16"), "unrelated": ()}, {}),
    ("tritonbench-json", "r.json", tritonbench_json, {"x": SIZES}, {}),
    ("tritonbench", "op_k_abcdefgh.csv", table("x;mine-latency", "8;{}"), SAME | {"dtype": WORDS}, {}),
    (
        "inductor",
        "r.csv",
        table("dev,name,abs_latency", "cuda,k,{}"),
        SAME | {"batch_size": SIZES, "tag": WORDS},
        {},
    ),
    (
        "triton-perf-report",
        "r.csv",
        table("N,mine (ms)", "8,{}"),
        SAME | {"layout": WORDS, "note": WORDS},
        {},
    ),
    ("csv", "r.csv", table("case,value,unit", "k,{},ms"), COLUMNS | UNCLEAR_COLUMNS, {}),
    ("csv", "r.csv", table("op,value,unit", "k,{},ms"), COLUMNS | UNCLEAR_COLUMNS, LONG),
    ("wide-csv", "r.csv", table("commit,k (ms)", "c,{}"), COLUMNS | {"label": WORDS, "size (MB)": SIZES}, {}),
    ("junit", "r.xml", junit, SAME | {"line": SIZES, "file": WORDS, "value_param": SIZES}, {}),
]
VARIED = [
    pytest.param(format_name, name, write(field, values), field, options, id=f"{format_name}-{field}")
    for format_name, name, write, fields, options in OWN
    for field, values in fields.items()
]
PUBLIC = {file: {} for file in OUTCOMES} | {file: options for file, options, *_ in SAMPLES}
del PUBLIC["junit/surefire_flaky_jenkins.xml"]  # no test in it passes at once
del PUBLIC["junit/multiresult.xml"]  # its failures have no error line, so it is never green to begin with


def check_mutations(store, sample, options):
    noise, commits = random.Random(0), iter(range(10**6))

    def imported(*change):
        commit = f"commit-{next(commits)}"
        files = {f"run-{n}/{sample.name}": sample.text(noise, *change) for n in range(REPEATS)}
        return commit, store(files, commit, **options)

    def is_green(*change):
        head, imports = imported(*change)
        verdict = compare_stored(store.project, base, head).exit_code
        for run in imports:  # or it would be history to the next
            store.forget(run)
        return verdict is ExitCode.CLEAN

    base, _ = imported()
    assert sample.count and is_green()
    for changed in noise.sample(range(sample.count), min(sample.count, MOST_CHANGED)):
        assert not is_green(changed, FAILED), changed
        if sample.has_figures:  # which way is worse depends on the metric
            assert not (is_green(changed, 3) and is_green(changed, 1 / 3)), changed


def test_every_format_is_mutated():
    assert {format_name for format_name, *_ in OWN} >= set(NAMES)


@pytest.mark.parametrize(("format_name", "name", "content", "field", "options"), VARIED)
def test_entries_that_differ_in_one_field_or_none(store, read, format_name, name, content, field, options):
    text = content if isinstance(content, str) else json.dumps(content)
    is_own_table = format_name in ("csv", "wide-csv")
    if is_own_table and (field not in COLUMNS or (format_name == "wide-csv" and field != "layout")):
        assert "--column" in read.refusal(text, name, commit="a", **options)
        options = options | {"parameters": [field]}
    check_mutations(store, Sample(format_name, name, text), options)


@pytest.mark.parametrize(("file", "options"), PUBLIC.items(), ids=PUBLIC)
def test_other_projects_files(store, public_data, file, options):
    path = public_data / "formats" / file
    check_mutations(store, Sample(path.parent.name, path.name, path.read_text()), options)
