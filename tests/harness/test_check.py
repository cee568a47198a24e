import math

import pytest
import torch

from tracker.harness.check import check, tensors_in
from tracker.harness.faults import WrongResultError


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
