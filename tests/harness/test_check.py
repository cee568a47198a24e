import math
import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from tracker.harness.checking.check import check
from tracker.harness.checking.outputs import tensors_in
from tracker.harness.process.faults import WrongResultError


def error_of(result, reference, tolerance=None):
    return check(tensors_in(result), tensors_in(reference), tolerance)


@pytest.fixture
def exact():
    return torch.randn(256, 256, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn])
def test_rounding_passes(exact, dtype):
    assert 0 < error_of(exact.to(dtype), exact) < 0.1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_one_lost_row_or_two_percent_of_scale_fails(exact, dtype):
    for wrong in (exact.index_fill(0, torch.tensor([7]), 0), exact * 1.02):
        with pytest.raises(WrongResultError, match="relative error"):
            error_of(wrong.to(dtype), exact)


@pytest.mark.parametrize(
    ("result", "reference", "complaint"),
    [
        (torch.tensor([1.0, math.nan]), torch.tensor([1.0, math.nan]), "NaN"),
        (torch.tensor([1.0, math.inf]), torch.tensor([1.0, 2.0]), "infinity"),
        (torch.ones(3, 1), torch.ones(3), r"shape \(3, 1\) should be \(3,\)"),
        (None, torch.ones(3), "returned 0 tensors"),
        (None, None, "reference returned no tensor"),
        (torch.tensor([1000, 2001]), torch.tensor([1000, 2000]), "exceeds 0"),
        (torch.ones(2), torch.zeros(2), "relative error"),
        ({"a": torch.ones(2), "b": 1.0}, {"b": 2.0, "a": torch.ones(2)}, "in output 1"),
    ],
)
def test_wrong_results_are_explained(result, reference, complaint):
    with pytest.raises(WrongResultError, match=complaint):
        error_of(result, reference)


def test_masks_zeros_and_empty_tensors_pass():
    for same in (torch.tensor([1.0, -math.inf]), torch.zeros(3), torch.zeros(0)):
        assert error_of(same, same.double()) == 0


def test_a_workloads_own_tolerance_stands(exact):
    assert error_of(exact * 1.02, exact, 0.03) == pytest.approx(0.02)


FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
SHAPES = st.sampled_from([(100_000,), (300, 500), (2, 3, 100, 128), (4096, 3)])


def right_results(kind, shape, dtype, seed):
    """A result with the rounding errors of a real kernel, and its exact value."""
    torch.manual_seed(seed)
    x, y = torch.randn(2, *shape, dtype=torch.float64).to(dtype)
    if len(shape) > 1 and kind == "rows of many sizes":
        x = (x * torch.logspace(-2, 2, shape[-2])[:, None]).to(dtype)
    functions = {
        "softmax": lambda x, y: (4 * x).softmax(-1),
        "gated": lambda x, y: torch.nn.functional.gelu(x) * y,
        "cancelling": lambda x, y: x * y - x.flip(0) * y.flip(-1),
        "rows of many sizes": lambda x, y: x - x.mean(-1, keepdim=True),
        "running sum": lambda x, y: x.cumsum(-1),
        "mask": lambda x, y: x.masked_fill(y > 0, -math.inf),
    }
    return functions[kind](x, y), functions[kind](x.double(), y.double())


KINDS = st.sampled_from(["softmax", "gated", "cancelling", "rows of many sizes", "running sum", "mask"])


@given(KINDS, SHAPES, st.sampled_from(FLOATS), st.integers(0, 99))
def test_a_right_result_never_fails(kind, shape, dtype, seed):
    assert error_of(*right_results(kind, shape, dtype, seed)) < 0.015


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_gradients_of_causal_attention_pass(dtype):
    torch.manual_seed(0)
    inputs = torch.randn(4, 2, 8, 256, 32).to(dtype)

    def gradients(q, k, v, dy):
        leaves = [own.requires_grad_() for own in (q, k, v)]
        return torch.autograd.grad(scaled_dot_product_attention(*leaves, is_causal=True), leaves, dy)

    assert error_of(gradients(*inputs.clone()), gradients(*inputs.double())) > 0


@given(
    st.sampled_from([*FLOATS, torch.float8_e4m3fn]),
    st.sampled_from(["row", "column", "tile", "element"]),
    st.sampled_from([torch.zeros_like, torch.neg, lambda x: x + 8, lambda x: x * math.nan]),
    st.integers(0, 399),
    st.integers(0, 599),
)
def test_a_planted_local_error_fails_and_is_located(dtype, part, damage, row, column):
    exact = torch.randn(400, 600, dtype=torch.float64, generator=torch.Generator().manual_seed(row))
    exact[row, column] = 5
    rows = slice(None) if part == "column" else slice(row, row + (8 if part == "tile" else 1))
    columns = slice(None) if part == "row" else slice(column, column + (8 if part == "tile" else 1))
    wrong = exact.clone()
    wrong[rows, columns] = damage(wrong[rows, columns])
    with pytest.raises(WrongResultError) as raised:
        error_of(wrong.to(dtype), exact)
    for place in re.findall(r"\[(\d+), (\d+)\]", str(raised.value)) or [None]:
        assert int(place[0]) in range(400)[rows] and int(place[1]) in range(600)[columns]


def test_one_row_in_millions_of_elements_is_named(monkeypatch):
    monkeypatch.setattr("tracker.harness.checking.check._CHUNK", 300_000)
    exact = torch.ones(16384, 128)
    wrong = exact.bfloat16().index_fill(0, torch.tensor([16383]), 0)
    with pytest.raises(WrongResultError) as raised:
        error_of(wrong, exact)
    assert str(raised.value) == (
        "a local error: wrong in 128 of 2,097,152 elements, from [16383, 0] to [16383, 127]; "
        "at [16383, 0] it is 0 and should be 1"
    )
    assert error_of(wrong, exact, 0.01) == pytest.approx(1 / 128)  # a tolerance means the whole, as ever


@pytest.mark.parametrize("off", [1, 100])
def test_large_integers_are_exact(off):
    exact = torch.arange(10) + 2**62
    assert error_of(exact.clone(), exact) == 0
    with pytest.raises(
        WrongResultError, match=rf"at \[3\] it is {2**62 + 3 + off} and should be {2**62 + 3}"
    ):
        error_of(exact.index_add(0, torch.tensor([3]), torch.tensor([off])), exact)
