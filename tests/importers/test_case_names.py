"""What a file or its path tells apart is never merged, and a per-run value never starts a series."""

import json
import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.importers.forget import forget_run
from tracker.importers.one_run import read_together
from tracker.importers.parsing import per_run
from tracker.importers.parsing.input_file import Options
from tracker.importers.parsing.names import with_parameter
from tracker.store.reader import Reader


def junit(value, suite="pytest", name="t", about="", attributes='classname="A"'):
    """Its one test fails for 2."""
    failure = "<failure/>" * (value == 2)
    test = f'<testcase {attributes} name="{name}" time="{value}">{failure}</testcase>'
    return f'<testsuite name="{suite}">{about}{test}</testsuite>'


def google(*values, **context):
    entries = [
        {"name": "BM", "real_time": v, "time_unit": "s", "family_index": n} for n, v in enumerate(values)
    ]
    return {"context": context, "benchmarks": entries}


def nvbench(value, program):
    summary = {"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": value}]}
    states = [{"summaries": [summary]}]
    return {"meta": {"argv": [program]}, "devices": [], "benchmarks": [{"name": "copy", "states": states}]}


def v3(value, about=None, metric=None, name="latency_s", **more):
    return {
        "benchmark": {"name": "s", "extra_info": about or {}},
        "model": {"name": "m"},
        "metric": {"name": name, "benchmark_values": [value], "extra_info": metric or {}},
        **more,
    }


def pytest_benchmark(value, name="t"):
    return {"machine_info": {}, "benchmarks": [{"fullname": name, "stats": {"median": value}}]}


def tritonbench(value):
    return f"x;a-latency\n1;{value}000\n"


def prop(name, value):
    return f'<properties><property name="{name}" value="{value}"/></properties>'


def two(make, first, second):
    return {first: make(1), second: make(2)}


INDUCTOR = "dev,name,batch_size,abs_latency\n"
# Two results, and the name of the second.
APART = [
    (two(junit, "eager.xml", "report-compiled-17.xml"), "A::t[file=compiled]"),
    (two(junit, "py3.10.xml", "py3.11.xml"), "A::t[file=py3.11]"),
    (two(junit, "junit.xml", "junit-bf16.xml"), "A::t[file=bf16]"),
    (two(junit, "linux/out/report.xml", "windows/out/report.xml"), "A::t[folder=windows]"),
    ({"r.xml": f"<testsuites>{junit(1, 'cpu')}{junit(2, 'gpu')}</testsuites>"}, "A::t[suite=gpu]"),
    ({f"{n}.xml": junit(n, about=prop("dtype", f"fp{16 * n}")) for n in (1, 2)}, "A::t[dtype=fp32]"),
    (
        {f"{n}.xml": junit(n, attributes=f'classname="A" file="/w/d{n}/t.py"') for n in (1, 2)},
        "A::t[source=d2/t.py]",
    ),
    (
        {"1.json": google(1, executable="/b/gemm"), "2.json": google(2, executable="/b/conv")},
        "BM[program=conv]",
    ),
    ({"1.json": google(1, dtype="half"), "2.json": google(2, dtype="float")}, "BM[dtype=float]"),
    ({"1.json": google(1, 2)}, "BM[registration=2]"),
    (two(google, "batch_8.json", "batch_16.json"), "BM[file=batch_16]"),
    ({"1.json": nvbench(1, "bin/a.scan"), "2.json": nvbench(2, "bin/a.sort")}, "copy[program=a.sort]"),
    (two(pytest_benchmark, "CPython-3.10/0001.json", "CPython-3.11/0001.json"), "t[folder=cpython_3.11]"),
    ({"r.json": [v3(n, {"opts": {"n": n}}) for n in (1, 2)]}, "s/m[opts.n=2]"),
    ({"r.json": [v3(n, {"opts": {"cut": n / 4}}) for n in (1, 2)]}, "s/m[opts.cut=0.5]"),
    ({"r.json": [v3(n, {"json": f'{{"tile": {n}}}'}) for n in (1, 2)]}, "s/m[json.tile=2]"),
    ({"r.json": [v3(n, metric={"batch": n}) for n in (1, 2)]}, "s/m[batch=2]"),
    ({"r.json": [v3(n, {"triton_version": f"3.{n}"}) for n in (1, 2)]}, "s/m[triton=3.2]"),
    ({"r.json": [v3(n, {"config_hash": f"ab12cd3{n}"}) for n in (1, 2)]}, "s/m[config_hash=ab12cd32]"),
    ({f"{n}.json": v3(n, {"model_id": f"llama{n}"}) for n in (1, 2)}, "s/m[model_id=llama2]"),
    ({f"{n}.json": v3(n, runners=[{"type": f"aws.g{n}"}]) for n in (1, 2)}, "s/m[runner=aws.g2]"),
    (two(tritonbench, "op_norm_fwd.csv", "op_norm_bwd.csv"), "norm[backend=a,file=op_norm_bwd,x=1]"),
    (two(tritonbench, "op_norm_k3j_9xq2.csv", "op_norm_backward.csv"), "norm[backend=a,file=backward,x=1]"),
    ({"r.csv": INDUCTOR + "cuda,m,8,1000\ncuda,m,64,2000\n"}, "m[batch_size=64,device=cuda]"),
    (
        two(lambda n: f"{INDUCTOR}cuda,m,8,{n}000\n", "static.csv", "dynamic.csv"),
        "m[device=cuda,file=dynamic]",
    ),
    (two(lambda n: f"N,a (s)\n8,{n}\n", "fp16/mm.csv", "fp32/mm.csv"), "mm[N=8,folder=fp32,provider=a]"),
    ({"mm.csv": "N,a (s),dtype\n8,1,fp16\n8,2,fp32\n"}, "mm[N=8,dtype=fp32,provider=a]"),
    (two(lambda n: [{"name": "k", "value": n, "unit": "s"}], "cold.json", "warm.json"), "k[file=warm]"),
    ({"r.csv": "case,value,unit,n\nk,1,s,8\nk,2,s,16\n"}, "k[n=16]"),
    ({"r.csv": "case,value,unit,process,gpu\nk,1,s,p,old\nk,2,s,p,new\n"}, "k[gpu=new]"),
    (two(lambda n: f"case,value,unit\nk,{n},s\n", "fp16.csv", "fp32.csv"), "k[file=fp32]"),
    ({"r.csv": "commit,k (s),layout\na,1,NT\na,2,TN\n"}, "k[layout=TN]"),
]
RERUNS = [
    two(junit, "report.xml", "report-retry.xml"),
    two(junit, "attempt-1/junit.xml", "attempt-2/junit.xml"),
    two(junit, "TEST-a-20260101T120000.xml", "TEST-a-20260101T130000.xml"),
    two(junit, "first.xml", "second.xml"),
    two(junit, "tmpab_3k9zq.xml", "tmpwpxxcvbn.xml"),
    {f"{n}.xml": junit(n, f"A-2026010112000{n}") for n in (1, 2)},
    {f"{n}.xml": junit(n, f"gpu (shard {n}/2)", attributes="") for n in (1, 2)},
    {f"{n}.xml": junit(n, about=prop("sun.java.command", f"boot-{n}.jar")) for n in (1, 2)},
    {f"{n}.xml": junit(n, name=f"t[&lt;Op object at 0x7f3a0000{n}0&gt;]") for n in (1, 2)},
    {f"{n}.xml": junit(n, name=f"t[{uuid.UUID(int=n)}]") for n in (1, 2)},
    {
        f"gemm_{n}.json": google(n, executable=f"/w/{n}/gemm", host_name=f"h{n}", load_avg=[n], job=n)
        for n in (1, 2)
    },
    {f"000{n}_ab12cd3_20260101_12000{n}.json": pytest_benchmark(n, f"t[/tmp/pytest-{n}/x]") for n in (1, 2)},
    *(
        {"r.json": [v3(n, {"args": {key: f"{value}{n}"}}) for n in (1, 2)]}
        for key, value in {
            "runId": "x",
            "seed": "4",
            "tag": "bench-2265b1f",
            "started_at": "noon",
            "out": "/tmp/tmpabcdefg",
        }.items()
    ),
    {
        f"{n}.json": v3(n, {"torch": f"2.{n}.0"}, {"stddev": n, "iterations": n, "gain": n / 7})
        for n in (1, 2)
    },
    two(tritonbench, "op_norm_k3j_9xq2.csv", "op_norm_zzabcdef.csv"),
    two(lambda n: f"N,a (s)\n8,{n}\n", "mm-2026-01-01.csv", "mm_run2.csv"),
    {"r.csv": "case,value,unit,run,host,note,std,temp\nk,1,s,1,a,cold,0.1,60\nk,2,s,2,b,warm,0.2,61\n"},
    two(lambda n: f"case,value,unit\nk,{n},s\n", "monday.csv", "tuesday.csv"),
]


@pytest.mark.parametrize(("files", "second"), APART, ids=[second for _, second in APART])
def test_what_is_told_apart_is_two_cases(store, files, second):
    store(files)
    cases = store.cases()
    assert cases.pop(second) in ([2], ["failed"])
    assert list(cases.values()) in ([[1]], [["passed"]])


def test_a_commands_files_are_named_as_imported_ones_are():
    files = {"eager/r.xml": junit(1), "compiled/r.xml": junit(2)}
    files["r.json"] = json.dumps([v3(n, {"seed": n, "opts": {"n": n}}) for n in (1, 2)])
    attempts = read_together({name: text.encode() for name, text in files.items()}, Options(commit="a"))
    assert [attempt.case for attempt in attempts] == [
        "A::t[folder=eager]",
        "A::t[folder=compiled]",
        "s/m[opts.n=1]",
        "s/m[opts.n=2]",
    ]


@pytest.mark.parametrize("files", RERUNS)
def test_reruns_are_one_case(store, files):
    store(files)
    assert list(store.cases().values()) in ([[1, 2]], [["failed", "passed"]])


def test_a_cases_metrics_may_come_in_several_files(store):
    store({"time.json": v3(1), "space.json": v3(2, name="memory_bytes")})
    assert store.cases() == {"s/m": [1, 2]}


def test_tests_that_differ_only_in_an_address_are_no_retries(store):
    tests = "".join(f'<testcase classname="A" name="t[f at 0x7f3a0000{n}0]"/>' for n in (1, 2))
    store({"r.xml": f"<testsuite>{tests}</testsuite>"})
    assert list(store.cases()) == ["A::t[f at …]", "A::t[f at …2]"]


def test_one_target_does_not_pool_two_gpus(store):
    records = [v3(n, runners=[{"gpu_info": f"NVIDIA H{n}00"}]) for n in (1, 2)]
    store({"r.json": records, "r.csv": "case,value,unit,target\nk,1,s,h100\nk,2,s,h200\n"}, target="gpu")
    assert store.cases().keys() == {f"{case}[target=h{n}00]" for case in ("k", "s/m") for n in (1, 2)}


def test_an_upgrade_between_two_runs_of_a_commit_splits_nothing(store):
    rows = "a,k,1,s,3.1\nb,k,1,s,3.1\nb,k,2,s,3.2\nc,k,2,s,3.2\n"
    store({"r.csv": "commit,case,value,unit,triton_version\n" + rows}, "")
    assert store.cases("b") == {"k": [1, 2]}


def test_jobs_that_import_their_own_files_get_the_same_names_in_any_order(store):
    noise = random.Random(0)
    suites, names = ["eager", "compiled", "graphs"], {}
    for commit in "abcd":
        for suite in noise.sample(suites, 3 if commit != "c" else 1):
            (imported,) = store({"report.xml": junit(1, suite)}, commit)
            (attempt,) = store.project.store.attempts(runs=[imported.run])
            assert names.setdefault(suite, attempt.case) == attempt.case
    assert len(set(names.values())) == 3


def test_a_new_configuration_does_not_take_over_the_series(store):
    store({"eager.xml": junit(1)})
    store(two(junit, "eager.xml", "compiled.xml"), "b")
    assert store.cases("b") == {"A::t": ["passed"], "A::t[file=compiled]": ["failed"]}


def test_a_renamed_suite_or_file_keeps_its_series(store):
    store({"unit.xml": junit(1, "unit")})
    store({"quick.xml": junit(2, "quick")}, "b")
    assert store.cases("b") == {"A::t": ["failed"]}


def test_configurations_with_the_same_text_are_both_kept(store):
    store(two(junit, "eager.xml", "compiled.xml"))
    for _ in range(2):
        store({"eager.xml": junit(1), "compiled.xml": junit(1)}, "b")
    assert store.cases("b") == {"A::t[file=compiled]": ["passed"], "A::t[file=eager]": ["passed"]}


def test_a_name_says_whether_files_are_reruns(store):
    files = two(junit, "alpha.xml", "beta.xml")
    for imported in store(files):
        forget_run(store.project, imported.run, "")
    store(files, name="all")
    store({"alpha.xml": junit(1)}, "b")
    for value, name in enumerate(("eager", "compiled"), 1):
        store({"report.xml": junit(value)}, "c", name=name)
    assert store.cases() == {"A::t": ["failed", "passed"]}
    assert store.cases("b") == {"A::t": ["passed"]}
    assert store.cases("c") == {"A::t": ["passed"], "A::t[name=compiled]": ["failed"]}


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (
            junit(1, about=prop("torch_version", "2.6.0")).replace("<testsuite", '<testsuite hostname="h"'),
            "torch",
        ),
        (google(1, host_name="h", driver_version="2.6.0"), "driver"),
        (
            pytest_benchmark(1) | {"machine_info": {"node": "h", "machine": "x86_64", "triton": "2.6.0"}},
            "triton",
        ),
        (v3(1, runners=[{"name": "h"}], dependencies={"pytorch": {"version": "2.6.0"}}), "torch"),
        (
            {
                "env": {"hostname": "h", "triton_commit": "2.6.0"},
                "metrics": {"tritonbench_k[x_1-a]_latency": 1},
            },
            "triton",
        ),
        ("case,value,unit,host,torch\nk,1,s,h,2.6.0\n", "torch"),
        ("commit,k (s),Hostname,Triton version\na,1,h,2.6.0\n", "triton"),
    ],
)
def test_the_environment_is_kept(read, sample, expected):
    (attempt,) = read.attempts(sample, commit="a")
    assert attempt.environment == {"host": "h", expected: "2.6.0"}


@pytest.mark.parametrize("name", ["r.csv", "r.xml", "data.js"])
def test_the_store_is_read_as_often_for_many_files_as_for_few(store, monkeypatch, name):
    def sample(commit):
        run = {"commit": {"id": commit}, "date": 1, "benches": [{"name": "k", "value": 1, "unit": "s"}]}
        return {"r.csv": "case,value,unit\nk,1,s\n", "r.xml": junit(1), "data.js": {"entries": {"": [run]}}}[
            name
        ]

    reads, read, counts = [], Reader.read, []
    monkeypatch.setattr(Reader, "read", lambda *given, **more: reads.append(1) or read(*given, **more))
    for size in (2, 3, 9):
        files = {f"c{size}{n}/{name}": sample(f"c{size}{n}") for n in range(size)}
        reads.clear()
        assert all(imported.outcomes for imported in store(files, ""))
        assert not any(imported.outcomes for imported in store(files, ""))
        counts.append(len(reads))
    assert counts[1] == counts[2]


@given(
    st.uuids(version=4),
    st.datetimes(),
    st.integers(0, 10**6),
    st.sampled_from(["gemm", "py3.11", "bf16_m64n128"]),
)
def test_a_label_outlasts_any_runs_marks(id_, moment, number, label):
    moment = moment.replace(year=2028)
    for mark in (id_, f"{moment:%Y%m%dT%H%M%S}", f"{moment:%Y-%m-%d}", f"run{number}", f"attempt-{number}"):
        assert per_run.file_label(f"results-{label}-{mark}") == per_run.file_label(f"{mark}_{label}") == label


@pytest.mark.parametrize(
    "value", ["16777216", "1e-06", "shape 16777216", "b16d128", "fp8e4m3", "0.08838834764", "v2.6.0"]
)
def test_a_setting_is_no_id(value):
    assert per_run.without_ids(value) == value


@given(
    st.dictionaries(
        st.text("abN_", min_size=1), st.sampled_from(["1", "(1, 2)", "[4, -1]", "a,b"]), min_size=1
    )
)
def test_a_parameter_takes_its_sorted_place(parameters):
    name = "k"
    for key, value in parameters.items():
        name = with_parameter(name, key, value)
    assert name == f"k[{','.join(f'{key}={value}' for key, value in sorted(parameters.items()))}]"
