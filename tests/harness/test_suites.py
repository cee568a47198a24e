import enum
import textwrap

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tracker.errors import InputError
from tracker.harness.cases.definition import case_name
from tracker.harness.cases.suites import load_cases
from tracker.targets import target_named


@pytest.fixture
def load(tmp_path):
    def load(text, target="cpu"):
        path = tmp_path / "suite.py"
        path.write_text("from tracker import benchmark\n" + textwrap.dedent(text))
        return load_cases(path, target_named(target))

    return load


def test_names_have_sorted_keys_and_short_dtypes():
    layout = enum.Enum("Layout", "ROWS").ROWS
    params = {"n": 1024, "dtype": torch.bfloat16, "shape": (2, 3), "layout": layout}
    assert case_name("softmax", params) == "softmax[dtype=bf16,layout=ROWS,n=1024,shape=(2,3)]"
    assert case_name("softmax", {}) == "softmax"


@given(st.dictionaries(st.text("abc", min_size=1), st.integers() | st.booleans()), st.randoms())
def test_the_order_of_parameters_never_matters(params, random):
    shuffled = dict(random.sample(sorted(params.items()), len(params)))
    assert case_name("k", shuffled) == case_name("k", params)


def test_cases_combine_with_a_grid_that_depends_on_the_target(load):
    suite = """
        @benchmark(cases=[{"m": 1}, {"m": 2}], grid=lambda target: {"n": [64] if target.is_gpu else [8]})
        def gemm(device, m, n): ...
    """
    assert list(load(suite)) == ["gemm[m=1,n=8]", "gemm[m=2,n=8]"]
    assert list(load(suite, "mi300x")) == ["gemm[m=1,n=64]", "gemm[m=2,n=64]"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ('grid={"op": [lambda x: x]}', "the parameter 'op' of k is a lambda"),
        ('cases=[{"m": 1, "n": 2}, {"n": 2, "m": 1}]', r"two cases are named k\[m=1,n=2\]"),
        ('grid={"n": 4}', r"must be a list, such as \[4\]"),
        ('grid={"mask": "causal"}', "must be a list"),
        ("grid=[1, 2]", "must be a dict of lists"),
        ('grid={"m": range(10**9), "n": range(10**9)}', "more than 1,000,000 cases"),
        ("timeout=0", "positive number of seconds"),
    ],
)
def test_mistakes_are_named(load, arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        load(f"@benchmark({arguments})\ndef k(device, **params): ...")


def test_a_second_function_of_one_name_does_not_hide_the_first(load):
    with pytest.raises(InputError, match="two cases are named k"):
        load("@benchmark\ndef k(device): ...\n@benchmark\ndef k(device): ...")


def test_benchmarks_made_in_a_loop_are_found(load):
    suite = "for name in 'ab':\n    @benchmark(name=name)\n    def made(device): ..."
    assert list(load(suite)) == ["a", "b"]
