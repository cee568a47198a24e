import pytest
import torch

from tracker.harness.process.faults import headline, outcome_of, telling_line


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (RuntimeError("CUDA error: an illegal memory access was encountered\nAdvice"), "crashed"),
        (RuntimeError("HIP error: an illegal memory access was encountered"), "crashed"),
        (RuntimeError("CUDA error: uncorrectable ECC error encountered"), "infra"),
        (OSError(28, "No space left on device"), "infra"),
        (torch.OutOfMemoryError("Tried to allocate 2 GiB"), "out_of_memory"),
        (MemoryError(), "out_of_memory"),
        (RuntimeError("CUDA driver error: invalid argument"), "failed"),
        (SystemExit(0), "failed"),
        (ExceptionGroup("errors during test teardown", [MemoryError(), KeyError()]), "out_of_memory"),
    ],
)
def test_outcomes(error, outcome):
    assert outcome_of(error) == outcome


def test_a_group_of_errors_is_told_by_its_first():
    group = ExceptionGroup("errors during test teardown", [ValueError("no cache"), KeyError()])
    assert headline(group) == "errors during test teardown: ValueError: no cache"


def test_a_compilers_error_is_a_compile_error_with_its_cause():
    def broken_backend(graph, inputs):
        raise ValueError("no such lowering")

    with pytest.raises(Exception, match="lowering") as raised:
        torch.compile(lambda x: x + 1, backend=broken_backend)(torch.ones(1))
    assert outcome_of(raised.value) == "compile_error"
    assert "ValueError: no such lowering" in headline(raised.value)


def test_rocm_aborts_and_leaves_its_reason_in_the_log():
    fault = "Memory access fault by GPU node-2 (Agent handle: 0x55) on address 0x7f00. Reason: Unknown."
    assert telling_line(f"starting\n{fault}\nFatal Python error: Aborted") == ("crashed", fault)
