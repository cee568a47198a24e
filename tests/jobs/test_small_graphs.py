"""The combo-kernel and broadcast graphs, as far as a CPU can run them."""

import broadcast
import combo_kernels
import pytest
import torch
from bundled_kernels import needs
from torch._inductor.scheduler import GroupedSchedulerNode

from tracker.targets import target_named

CPU = torch.device("cpu")
NO_COMPILER = needs.inductor(target_named("cpu"))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("spelling", [broadcast.broadcast_new_axis, broadcast.broadcast_in_dim])
@pytest.mark.parametrize("as_compiled", [False, True])
def test_both_spellings_broadcast_along_the_axis_asked_for(monkeypatch, spelling, axis, as_compiled):
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: as_compiled)
    workload = spelling(CPU, shape=(4, 4, 4), axis=axis, mode="eager")
    assert torch.equal(workload.run(), workload.reference())
    assert workload.bytes == 4 * (64 + 64 + 16)


@pytest.mark.skipif(bool(NO_COMPILER), reason=str(NO_COMPILER))
def test_the_grouped_node_case_reaches_the_scheduler_on_every_compilation(monkeypatch):
    groups, create = [], GroupedSchedulerNode.create
    monkeypatch.setattr(GroupedSchedulerNode, "create", lambda nodes: groups.append(nodes) or create(nodes))
    for _ in range(2):
        torch.compiler.reset()
        workload = combo_kernels.combo_kernels_grouped_scheduler_node(CPU, combo=True)
        torch.testing.assert_close(workload.run(), [x.float() for x in workload.reference()])
    assert [len(group) for group in groups] == [2, 2]
