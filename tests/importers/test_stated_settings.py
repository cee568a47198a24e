"""A card or a shape that a file states keeps series apart, and a measured value never names one."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.importers.test_case_names import google, junit, prop, pytest_benchmark, v3
from tracker.importers.parsing.input_file import FileError

H100, A100 = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-40GB"
WITH_CARD = {
    "google": lambda card: {"r.json": google(1, gpu_name=card)},
    "junit": lambda card: {"r.xml": junit(1, about=prop("accelerator", card))},
    "pytest": lambda card: {"r.json": pytest_benchmark(1) | {"machine_info": {"gpu": {"name": card}}}},
    "v3": lambda card: {"r.json": v3(1, metric={"gpu": card})},
    "plain": lambda card: {"r.csv": f"case,value,unit,gpu\nk,1,s,{card}\n"},
    "wide": lambda card: {"r.csv": f"commit,k (s),Device\nc,1,{card}\n"},
    "perf_report": lambda card: {"r.csv": f"N,a (s),hardware\n8,1,{card}\n"},
}
each_format = pytest.mark.parametrize("files", WITH_CARD.values(), ids=WITH_CARD)


def series(store, commit):
    (attempt,) = store.project.store.attempts(commits=[commit])
    return attempt.case, attempt.target


@each_format
def test_the_card_is_the_target(store, files):
    store(files(H100))
    store(files(A100), "b")
    case, target = series(store, "a")
    assert (target, series(store, "b")) == ("h100", (case, "a100-40gb"))


@each_format
@pytest.mark.parametrize("target", ["lab", "unknown"])
def test_a_series_goes_on_and_is_never_shared_by_two_cards(store, files, target):
    store(files(H100), target=target)
    options = {} if target == "unknown" else {"target": target}
    for commit, card in (("b", H100), ("c", A100), ("d", H100), ("e", A100)):
        store(files(card), commit, **options)
    first, *later = (series(store, commit) for commit in "abcde")
    assert first == later[0] == later[2] != later[1] == later[3]


@pytest.mark.parametrize(
    ("key", "values", "count"),
    [
        ("m", (3, 5), 2),
        ("batch_size", (8, 1024), 2),
        ("dtype", ("fp16", "fp32"), 2),
        ("shape", ("8x8", "8x16"), 2),
        ("num_warps", (4, 8), 1),
        ("device", ("cuda:0", "cuda:1"), 1),
        ("output_tokens", (12873, 12911), 1),
        ("model_hash", ("ab12cd3", "ab12cd4"), 1),
        ("code_size", ("13.1 kB", "13.4 kB"), 1),
        ("compiler", ("gcc-12", "gcc-13"), 1),
    ],
)
@pytest.mark.parametrize("at_once", [False, True])
def test_only_another_workload_starts_a_series(store, key, values, count, at_once):
    rows = [f"{commit},k,1,s,{values[n % 2]}\n" for n, commit in enumerate("abcd")]
    for some in ["".join(rows)] if at_once else rows:
        store({"r.csv": f"commit,case,value,unit,{key}\n{some}"}, "")
    a, b, c, d = (series(store, commit) for commit in "abcd")
    assert (a, b) == (c, d) and len({a, b}) == count


def test_a_size_with_a_thousands_point_is_a_setting(store):
    store({"r.csv": "case;value;unit;n\nk;1,5;s;1.024\nk;2,5;s;2.048\n"})
    assert store.cases() == {"k[n=1024]": [1.5], "k[n=2048]": [2.5]}


def names_or_refusal(read, sample):
    try:
        return {attempt.case for attempt in read.attempts(sample, commit="a", units={"": "ms"})}
    except FileError as error:
        assert "--inputs" in str(error) or "--column" in str(error) or "--better" in str(error)
        return None


@given(
    st.permutations(["N", "Execution Time", "score", "a (ms)", "Peak (KB)"]),
    st.integers(2, 5),
    st.integers(2, 4),
    st.sampled_from([0, 3, 6]),
)
def test_no_name_in_a_table_depends_on_what_was_measured(read, headings, width, length, decimals):
    headings = ["N", *(heading for heading in headings[:width] if heading != "N")]
    found = []
    for seed in range(2):
        noise = random.Random(seed)
        rows = [",".join(headings)]
        for size in range(1, length + 1):
            measured = [f"{noise.uniform(1000, 9000):.{decimals}f}" for _ in headings[1:]]
            rows.append(",".join([str(16 * size), *measured]))
        found.append(names_or_refusal(read, "\n".join(rows)))
    assert found[0] == found[1]


def test_a_measured_value_in_a_v3_record_is_no_parameter(store):
    for commit, took in (("a", 12.3456), ("b", 12.4567)):
        store({"r.json": v3(1, {"tuning_s": took, "dropout": 0.125})}, commit)
        assert list(store.cases(commit)) == ["s/m[dropout=0.125]"]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"batch": [8, 16]}, {"s/m[batch=8]": 1, "s/m[batch=16]": 3}),
        ({"shape": [[8, 8], [8, 8]]}, {"s/m[shape=(8,8)]": 1, "s/m[entry=2,shape=(8,8)]": 3}),
        ({"seeds": [1, 2], "powers": [301.5, 302.5], "shape": [8, 8, 8]}, {"s/m": 2}),
        (
            {"benchmark": {"name": "Helion Benchmark"}},
            {"Helion Benchmark/m[input=1]": 1, "Helion Benchmark/m[input=2]": 3},
        ),
    ],
)
def test_a_list_beside_a_v3_records_values_names_them(read, more, expected):
    record = v3(1) | {"metric": {"name": "latency_s", "benchmark_values": [1, 3]}} | more
    assert read.values(record) == expected


def test_helions_shapes_must_match_its_values(read):
    record = v3(1, benchmark={"name": "Helion Benchmark"}, shape=["8", "16", "32"])
    record["metric"]["benchmark_values"] = [1, 2]
    assert "shape must have an entry for each of the 2 values" in read.refusal(record)
