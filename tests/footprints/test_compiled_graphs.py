"""Inductor's cache hides no edit: not from a footprint, and not from the code that is measured."""

OPERATORS = """
    import torch
    from torch._inductor.lowering import lowerings, register_lowering

    @torch.library.custom_op("mine::scale", mutates_args=())
    def scale(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    scale.register_fake(torch.empty_like)

    @register_lowering(torch.ops.mine.scale)
    def lower(x):
        return lowerings[torch.ops.aten.mul](x, 2)  # Inductor's keys do not cover this line

    def unused():
        return 0
"""
EDITED = OPERATORS.replace("(x, 2)", "(x, 3)")
SUITE = """
    import ops, torch
    from tracker import Workload, benchmark

    @benchmark(grid={"twin": [1, 2]})
    def compiled(device, twin):
        x = torch.ones(4)
        function = torch.compile(lambda x: torch.ops.mine.scale(x))
        return Workload(lambda: function(x), reference=lambda: x * 2)
"""


def write_library(subject):
    subject.env["TEST_WITHOUT_RAY"] = "1"
    subject.write("tracker.toml", 'processes = 1\nretries = 0\nsuites = ["suite.py"]')
    subject.write("ops.py", OPERATORS)
    subject.write("suite.py", SUITE)


def outcomes(found):
    return {result["outcome"] for result in found["results"]}


def test_an_edited_lowering_is_run_and_is_touched_though_its_graph_was_cached(subject):
    write_library(subject)
    subject.commit()
    for _ in ("cold", "warm"):
        assert outcomes(subject.json("run")) == {"passed"}
    subject.write("ops.py", OPERATORS.replace("return 0", "return 1"))
    assert "so none was run" in subject.tracker("compare", "main").stdout
    subject.write("ops.py", EDITED)
    found = subject.json("compare", "main", code=1)
    assert [failure["outcome"] for failure in found["failures"]] == ["wrong_result"] * 2


def test_an_edit_outside_git_is_compiled_anew(subject):
    write_library(subject)
    assert outcomes(subject.json("run", "-k", "twin=1")) == {"passed"}
    subject.write("ops.py", EDITED)
    assert outcomes(subject.json("run", "-k", "twin=1", code=1)) == {"wrong_result"}
