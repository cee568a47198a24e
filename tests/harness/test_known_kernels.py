"""The kernels that `tracker doctor` times, and what it says of their attempts."""

import pytest

from tracker.cluster.every_device import Survey
from tracker.measure.device_checks import device_checks
from tracker.model.facts import AttemptReport, Measurement, Outcome
from tracker.model.work import DeviceId


@pytest.mark.parametrize("card", [("cuda", 90, 32), ("hip", "gfx942", 64)])
def test_the_triton_kernel_compiles_for_both_vendors(card, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from tracker.harness.cases.known_kernels.vector_add import add_kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    signature = dict.fromkeys(("x", "y", "out"), "*fp32") | {"n": "i32", "BLOCK": "constexpr"}
    source = triton.compiler.ASTSource(add_kernel, signature, {"BLOCK": 1024})
    assert "arith.addf" in triton.compile(source, GPUTarget(*card)).asm["ttir"]


def attempts(times=(135e-6, 135.2e-6), timer="device_trace", environment=None, **details):
    usual = {"bytes": str(12 << 25), "fingerprint": "f", "autotune": "BLOCK=1024"}
    return [
        AttemptReport(
            case=case,
            outcome=Outcome.PASSED,
            measurements=[Measurement("time", time, "s", timer=timer)],
            details={name: text for name, text in (usual | details).items() if text},
            environment=environment or {},
        )
        for case in ("torch_add", "triton_add")
        for time in times
    ]


@pytest.mark.parametrize(
    ("odd", "topic", "words"),
    [
        (attempts(times=(600e-6, 600e-6)), "kernel", "20% of peak"),
        (attempts(times=(135e-6, 150e-6)), "spread", "10.5%"),
        (attempts(throttled="heat"), "spread", "throttled by heat"),
        (attempts(timer="events"), "timer", "events"),
        (attempts(fingerprint=""), "fingerprint", "none of torch_add and triton_add"),
        ([AttemptReport(case="torch_add", outcome=Outcome.WRONG_RESULT)], "kernel", "wrong_result"),
    ],
)
def test_the_one_odd_card_is_named(odd, topic, words):
    survey = Survey({DeviceId("node", "0"): attempts(), DeviceId("node", "1"): odd})
    [check] = [check for check in device_checks("h100", survey) if check.state != "ok"]
    assert check.name == topic and check.found.startswith("node GPU 1: ") and words in check.found
