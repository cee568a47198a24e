"""A buffer that both sides fill is compared by its values, whichever of them also returns it.

The call only scales equal values, so that its buffer is easily taken to hold the answer already.
"""

import itertools

import pytest
import torch

from tracker.harness.cases.scripts.case import ScriptCase, TimedCall
from tracker.harness.checking.examination import Examination
from tracker.harness.checking.two_sides import compare_outputs
from tracker.harness.timing.cpu import Cpu
from tracker.model.outputs import Agreement

ENDINGS = {
    "the buffer": lambda out, answer: out,
    "a view of it": lambda out, answer: out.view(-1).view(out.shape),
    "a copy": lambda out, answer: answer,
}


def return_nothing(out, answer):
    return None


def examine(ending, *, is_base, is_warm, factor=2):
    x, out = torch.ones(8, 8), torch.zeros(8, 8)

    def call():
        out.copy_(x * factor)
        return ending(out, x * 2)

    if is_warm:
        call()
    return Examination(ScriptCase(TimedCall(call), [__file__]), Cpu(), is_base=is_base)


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize(("factor", "agreement"), [(2, Agreement.IDENTICAL), (3, Agreement.DIFFERS)])
@pytest.mark.parametrize(("before", "after"), list(itertools.product([*ENDINGS, "nothing"], ENDINGS)))
def test_only_other_values_differ(before, after, factor, agreement, is_warm):
    base = examine(ENDINGS.get(before, return_nothing), is_base=True, is_warm=is_warm)
    head = examine(ENDINGS[after], is_base=False, is_warm=is_warm, factor=factor)

    found = compare_outputs(base.outputs(head.examined), head.outputs(base.examined))

    assert found.agreement is agreement, found
