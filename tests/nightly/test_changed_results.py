"""`tracker schedule` on a trunk whose commits change what its kernels compute."""

from tests.conftest import WITHOUT_RAY
from tracker.history.decisions import accept_slowdown
from tracker.model.facts import Purpose
from tracker.model.records import OUTPUTS, SeriesChange
from tracker.store import Store

CONFIG = """
    suites = ["suite.py"]
    processes = 1
    max_processes = 4
    metrics.time.blocks = false
    metrics.time.threshold = 0.9
"""
SUITE = """
    import torch, library
    from tracker import Workload, benchmark

    @benchmark(grid={"kernel": list(library.KERNELS)})
    def case(device, kernel):
        x = torch.randn(64, 96)
        return Workload(lambda: library.KERNELS[kernel](x))
"""
SUM, OTHER_SUM = "x.sum(0)", "x.flip(0).cumsum(0)[-1] / 3 * 3"


class Library:
    def __init__(self, subject, **kernels):
        self.subject, self._kernels = subject, kernels
        self.store = Store(str(subject.root / ".tracker"))
        subject.env |= WITHOUT_RAY
        subject.write("tracker.toml", CONFIG)
        subject.write("suite.py", SUITE)

    def commit(self, message, **kernels):
        self._kernels |= kernels
        entries = [f"{name!r}: lambda x: {answer}" for name, answer in self._kernels.items()]
        self.subject.write("library.py", f"KERNELS = {{{', '.join(entries)}}}")
        return self.subject.commit(message)

    def night(self, env=None):
        return self.subject.json("schedule", "--commits", "1", env=env)

    def examined_cases(self):
        return {attempt.case for attempt in self.store.attempts() if attempt.purpose is not Purpose.RUN}


def cases_by_commit(report):
    return {i["first_bad"]: [case["case"] for case in i["cases"]] for i in report["incidents"]}


def test_changed_results_are_bisected_announced_once_and_ended_by_a_revert(subject, webhook):
    library = Library(subject, a="x * 2", b="x * 3", late="x + 1", rounds=SUM, steady="-x")
    library.commit("Begin")
    library.night()
    library.commit("Sum in another order", rounds=OTHER_SUM)
    wrong = library.commit("Skip the work", a="x * 1.0", b="x * 1.0")
    later = library.commit("Add more", late="x + 2")
    report = library.night(webhook.env)
    assert cases_by_commit(report) == {
        wrong: ["case[kernel=a]", "case[kernel=b]"],
        later: ["case[kernel=late]"],
    }
    assert [(i["kind"], i["untested"]) for i in report["incidents"]] == [("result", [])] * 2
    assert len(report["targets"][0]["changed"]) == 3
    assert "case[kernel=rounds]" in library.examined_cases()
    assert "case[kernel=steady]" not in library.examined_cases()
    how = report["incidents"][0]["cases"][0]["how"]
    assert "the result" in how
    [message] = webhook.messages
    assert "2 results changed" in message and wrong[:10] in message and "the result" in message

    stored = len(library.store.attempts())
    again = library.night(webhook.env)
    assert (again["incidents"], again["announced"]) == (report["incidents"], [])
    assert len(library.store.attempts()) == stored

    revert = library.commit("Do the work again", a="x * 2", b="x + x + x")
    assert cases_by_commit(library.night()) == {later: ["case[kernel=late]"]}
    states = [(i["state"], i["fixed_by"]) for i in subject.json("regressions")["incidents"]]
    assert states == [("open", None), ("fixed", revert)]


def test_an_accepted_result_opens_nothing_and_undoing_it_does(subject):
    library = Library(subject, a="x * 2")
    library.commit("Begin")
    library.night()
    series = [SeriesChange("case[kernel=a]", "cpu", OUTPUTS, None)]
    accept_slowdown(
        library.store, pull_request=7, head="f" * 40, series=series, author="Ann", reason="A mend"
    )
    library.commit("Mend it (#7)", a="x * 3")
    assert library.night()["incidents"] == []
    undone = library.commit("Lose the mend", a="x * 2")
    assert cases_by_commit(library.night()) == {undone: ["case[kernel=a]"]}
