"""The attention reference, against PyTorch's own implementations."""

from functools import partial

import attention_grids
import pytest
import torch
from bundled_kernels import attention
from bundled_kernels.attention import Attention
from torch.nn.attention.flex_attention import flex_attention

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(attention, "_REFERENCE_SCORES", 3 * 150 * 150)
    torch.manual_seed(0)


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@pytest.mark.parametrize(
    "options",
    [
        {"mask": "sliding_window"},
        {"mask": "document"},
        {"mask": "causal", "score_mod": "alibi", "kv_heads": 2},
    ],
    ids=str,
)
def test_the_reference_agrees_with_flex_attention_and_not_with_a_kernel_that_ignores_the_option(options):
    problem = Attention(CPU, 2, 4, 150, 16, **options)
    modifiers = {"score_mod": problem.score_function(), "block_mask": problem.block_mask()}
    right = problem.forward(partial(flex_attention, **modifiers, enable_gqa=True))
    torch.testing.assert_close(right.run(), right.reference())

    wrong = problem.forward(
        partial(attention_grids.scaled_dot_product_attention, is_causal=True, enable_gqa=True)
    )
    assert (wrong.run() - wrong.reference()).norm() > 0.1 * wrong.reference().norm()


@pytest.mark.parametrize("kv_heads", [None, 2])
def test_reference_gradients_agree_with_sdpa_on_every_call(kv_heads):
    workload = attention_grids.sdpa_attention_backward(
        CPU, **attention_grids.causal(2, 4, 150, 16, kv_heads=kv_heads)
    )
    for _ in range(2):
        torch.testing.assert_close(workload.run(), workload.reference())


def test_decoding_is_counted_in_bytes_and_names_its_backend():
    workload = attention_grids.sdpa_attention_decoding(
        CPU, **attention_grids.shape(2, 4, 150, 16, kv_heads=2)
    )
    torch.testing.assert_close(workload.run(), workload.reference())
    assert workload.bytes == 4 * 16 * (2 * 2 * 4 + 2 * 2 * 2 * 150)
    assert workload.variant() == "flash_attention"


@pytest.mark.parametrize(
    ("mask", "pairs"), [("none", 64), ("causal", 36), ("sliding_window", 15), ("document", 13)]
)
def test_only_visible_pairs_count_as_work(mask, pairs):
    assert Attention(CPU, 2, 3, 8, 16, mask).forward(None).flops == 4 * 2 * 3 * pairs * 16


def test_falling_back_to_eager_mode_is_a_failure():
    workload = attention_grids.flex_attention_forward(CPU, **attention_grids.SMALL)
    with torch.compiler.set_stance("force_eager"), pytest.raises(RuntimeError, match="fell back to eager"):
        workload.run()
