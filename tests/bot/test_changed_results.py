"""A pull request that changes what a kernel computes, measured for real."""

from tests.conftest import WITHOUT_RAY

CONFIG = """
    suites = ["suite.py"]
    processes = 1
    max_processes = 4
    metrics.time.blocks = false
"""
SUITE = """
    import torch, library
    from tracker import Workload, benchmark

    @benchmark(grid={"kernel": ["scale", "negate"]})
    def case(device, kernel):
        x = torch.randn(64, 96)
        return Workload(lambda: getattr(library, kernel)(x))
"""
LIBRARY = "scale = lambda x: x * {}\nnegate = lambda x: -x\n"


def test_a_changed_result_blocks_until_accepted_and_then_opens_no_incident(stage):
    subject = stage.subject
    subject.env |= WITHOUT_RAY
    subject.write("tracker.toml", CONFIG)
    subject.write("suite.py", SUITE)
    subject.write("library.py", LIBRARY.format(2))
    base = subject.commit("Add the kernels")
    subject.git("switch", "-q", "--detach")
    subject.write("library.py", LIBRARY.format(3))
    stage.head = subject.commit("Mend the scale")
    stage.github.push(stage.number, stage.head, base)

    stage.pr("--full", code=1)
    assert stage.state == "failure"
    assert "Cannot merge: 1 changed result" in stage.comment
    assert "Results: 1 identical, 1 changed." in stage.comment
    assert "/tracker accept" in stage.comment

    stage.say("/tracker accept the old scale was wrong")
    stage.pr("--refresh")
    assert stage.state == "success"
    assert "Accepted by maintainer" in stage.comment

    subject.git("switch", "-q", "main")
    subject.write("library.py", LIBRARY.format(3))
    subject.commit("Mend the scale (#7)")
    night = subject.json("schedule", "--commits", "1")
    assert night["targets"][0]["changed"] == ["case[kernel=scale]"]
    assert night["incidents"] == []
