"""A loop over functions names its cases by them, and not by their places."""

import re

import pytest

ATTENTION = """
    import torch
    from triton.testing import do_bench

    def causal(row, column):
        return row >= column

    def make_window(size):
        def window(row, column):
            return row - column <= size
        return window

    def bench_mask(mask):
        q, g = torch.randn(4, 4, requires_grad=True), torch.ones(4, 4)
        causal_fa2 = lambda: q.tril()
        sdpa_mask = lambda: q * mask(1, 0)
        flex_attention_call = lambda: q + mask(0, 1)
        for attn in (ORDER):
            do_bench(attn)
            out = attn()
            do_bench(lambda: out.backward(g, retain_graph=True))

    EXAMPLES = {
        "causal": lambda: bench_mask(causal),
        "sliding_window": lambda: bench_mask(make_window(2)),
    }

    def main(examples):
        for ex in examples:
            EXAMPLES[ex]()

    main(["causal", "sliding_window"])
"""
ORDERS = {
    "before": ["causal_fa2", "sdpa_mask", "flex_attention_call"],
    "after": ["flex_attention_call", "causal_fa2", "sdpa_mask"],
}


@pytest.fixture(scope="module")
def names(make_library):
    files = {f"{side}/masks.py": ATTENTION.replace("ORDER", ", ".join(ORDERS[side])) for side in ORDERS}
    library = make_library('[scripts.all]\nfiles = ["*/masks.py"]', files)
    listed = [case["case"] for case in library.json("list", "--target", "cpu")["cases"]]
    return {side: [name.removeprefix(side) for name in listed if name.startswith(side)] for side in ORDERS}


@pytest.mark.parametrize("side", ORDERS)
def test_a_loop_over_lambdas_names_each_by_its_variable(names, side):
    one_example = [[attn] for attn in ORDERS[side] for _ in ("forward", "backward")]
    assert [re.findall(r"\battn=(\w+)", name) for name in names[side]] == one_example * 2, names[side]


def test_no_case_of_that_loop_is_named_by_its_position(names):
    assert len(set(names["before"])) == 12 and set(names["before"]) == set(names["after"])
    assert [name for name in names["before"] if "repeat=" in name] == []


def test_examples_that_pass_a_function_and_a_closure_share_a_benchmark(names):
    assert len({name.partition("[")[0] for name in names["before"]}) == 1, names["before"]
