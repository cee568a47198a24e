"""Paired comparisons on a scripted GPU: what blocks, how it is explained, and where the processes go."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, field, replace

import pytest

from tests.cluster.fake_cluster import FakeCluster, ScriptedDevice
from tracker.bisect.run import bisect_commits
from tracker.cluster.nodes import Node
from tracker.compare.commits import compare_commits
from tracker.compare.paired import PairedComparison
from tracker.compare.report import phrases
from tracker.measure import session
from tracker.model.comparison import Verdict
from tracker.model.facts import HOST_CLOCK, AttemptReport, Kernel, Measurement, Outcome
from tracker.model.kernel_code import KernelCode, kernel_code_text
from tracker.model.work import AttemptEnded, Case, Listing
from tracker.project.project import Project

CODE = KernelCode(
    name="gemm", code="a", launches=1, grid=[132, 1, 1], block=[256, 1, 1], shared_memory=0, registers=128,
    local_memory=0, occupancy=0.25, scalars={}, instructions={"instructions": 800, "128-bit loads": 8},
)  # fmt: skip


@dataclass(frozen=True)
class Behaviour:
    time: float = 100e-6
    wall_time: float = 130e-6
    peak_memory: float = 64e6
    error: float = 1e-6
    syncs: float = 0
    overlap: float = 0
    code: KernelCode | None = field(default_factory=lambda: CODE)
    details: dict = field(default_factory=lambda: {"output_types": "fp32"})
    afresh: "Behaviour | None" = None  # with an empty cache, if that differs


class Gpu(ScriptedDevice):
    """`commits` holds each commit's behaviours by case. A checkout is known by the file that it is sent."""

    def __init__(self, emit, commits, spent):
        super().__init__(None, emit, 0, None)
        self.commits, self.spent, self.installed, self.random = commits, spent, {}, random.Random(0)

    def has(self, spec):
        return spec in self.installed

    def install(self, spec, archive):
        cases = self.commits[int(archive.partition(b"position ")[2].partition(b";")[0])]
        self.installed[spec] = {name: (spec.afresh and does.afresh) or does for name, does in cases.items()}

    def list_cases(self, specs, target, spared):
        return [
            Listing([Case(name, "suite", file="suite.py") for name in self.installed[spec]]) for spec in specs
        ]

    def measure(self, request):
        wave = f"{self.random.random():.12f}"
        for index, item in enumerate(request.items):
            name = item.case.name
            codes = [
                self.installed[own.revision][name].code for own in request.items if own.case.name == name
            ]
            screened = request.screen and codes[0] and codes == [codes[0]] * 2
            for number in range(1 if screened else item.processes):
                self.spent[name] += 1
                details = {"wave": wave, "seed": f"{wave[2:]}{number}"} | (
                    {"screened": "yes"} if screened else {}
                )
                self.emit(
                    AttemptEnded(index, self.report(name, self.installed[item.revision][name], details))
                )
        return []

    def report(self, case, does, details):
        values = {
            "time": (does.time * self.random.gauss(1, 0.001), "s"),
            "wall_time": (does.wall_time * self.random.gauss(1, 0.011), "s", "lower", HOST_CLOCK),
            "peak_memory": (does.peak_memory, "B"),
            "error": (does.error * self.random.gauss(1, 0.01), ""),
            "syncs": (does.syncs, ""),
        }
        code = (
            {"fingerprint": repr(does.code), "kernel_code": kernel_code_text([does.code])}
            if does.code
            else {}
        )
        return AttemptReport(
            case=case,
            outcome=Outcome.PASSED,
            measurements=[Measurement(metric, *value) for metric, value in values.items()],
            kernels=[Kernel("gemm", does.time + does.overlap, 1)],
            details=details | does.details | code,
        )


@pytest.fixture
def library(subject, monkeypatch):
    """Makes a commit of each set of behaviours. Returns the project, the ids, and the attempts by case."""

    def make(*commits, config=""):
        spent, ids = Counter(), []
        cluster = FakeCluster(
            [Node("1", "node", 8, 1, {})], lambda _, emit: Gpu(emit, commits, spent), embedded=True
        )
        monkeypatch.setattr(session, "open_cluster", cluster.open)
        subject.write("tracker.toml", f'suites = ["suite.py"]\n{config}')
        for position in range(len(commits)):
            subject.write("suite.py", f"position {position};")
            ids.append(subject.commit())
        return Project.open(folder=subject.root), ids, spent

    return make


@pytest.fixture
def compare(library):
    def run(base, head, **settings):
        project, ids, spent = library(base, head, **settings)
        return compare_commits(project, *ids, targets=["h100"]), spent

    return run


WIDER = replace(
    CODE, code="b", registers=168, local_memory=16, instructions={"instructions": 900, "32-bit loads": 32}
)


@pytest.mark.parametrize(
    ("before", "after", "metric", "says"),
    [
        ({}, {"wall_time": 240e-6, "syncs": 20}, "wall_time", "syncs 0 → 20"),
        ({}, {"wall_time": 430e-6}, "wall_time", "More host time"),
        ({}, {"wall_time": 146e-6}, "wall_time", "More host time"),
        ({}, {"peak_memory": 128e6}, "peak_memory", ""),
        ({}, {"time": 20e-6, "error": 4e-4, "code": WIDER}, "error", "faster, but 398× less accurate"),
        ({}, {"details": {"output_types": "fp8_e4m3fn"}}, "error", "fp32 → fp8_e4m3fn"),
        ({"overlap": 100e-6}, {"time": 200e-6, "code": None}, "time", "overlap lost"),
        ({}, {"time": 105e-6}, "time", "the same GPU code"),
        (
            {},
            {"time": 103e-6, "code": WIDER},
            "time",
            "registers 128 → 168, spills 0 B → 16 B; instructions 800 → 900",
        ),
    ],
)
def test_each_kind_of_slowdown_blocks_and_is_explained(compare, before, after, metric, says):
    comparison, _ = compare({"k": Behaviour(**before)}, {"k": Behaviour(**after)})
    [found] = [own for own in comparison.differences if own.blocks]
    assert found.metric == metric and says in " ".join(phrases.remarks(found))


@pytest.mark.parametrize(
    ("before", "after", "config"),
    [
        ({}, {"wall_time": 140e-6}, ""),
        ({"wall_time": 12e-6}, {"wall_time": 18e-6}, ""),
        ({"peak_memory": 1e3}, {"peak_memory": 1e5}, ""),
        ({}, {"peak_memory": 68e6, "error": 2e-6}, ""),
        ({"error": 1e-12}, {"error": 5e-8}, ""),  # both are within the rounding of fp32
        ({}, {"wall_time": 430e-6}, "metrics.wall_time.blocks = false"),
        ({}, {"peak_memory": 96e6}, "metrics.peak_memory.threshold = 0.6"),
    ],
)
def test_a_small_or_permitted_rise_does_not_block(compare, before, after, config):
    assert compare({"k": Behaviour(**before)}, {"k": Behaviour(**after)}, config=config)[0].exit_code == 0


def test_processes_go_where_the_code_changed_and_a_screen_claims_no_more_than_it_saw(compare):
    base = {name: Behaviour() for name in ("changed", "slight", "same", "hidden")} | {
        "unknown": Behaviour(code=None)
    }
    head = base | {
        "changed": Behaviour(time=100.6e-6, code=WIDER),
        "slight": Behaviour(time=100.6e-6),
        "hidden": Behaviour(time=105e-6),
    }
    comparison, spent = compare(base, head, config="metrics.time.threshold = 0.003")
    times = {own.case: own for own in comparison.differences if own.metric == "time"}
    assert {case for case, own in times.items() if own.blocks} == {"changed", "hidden"}
    assert (
        spent["same"] == spent["slight"] == 2
        and min(spent["changed"], spent["hidden"], spent["unknown"]) >= 6
    )
    assert (times["slight"].verdict, times["slight"].threshold, times["slight"].low) == (
        Verdict.UNCHANGED,
        0.02,
        None,
    )
    assert [own.same_code for own in times.values()] == [False, True, True, True, None]
    assert phrases.opening_sentences(comparison).startswith(
        "1 of 5 cases runs different GPU code, and for 1 it is unknown. "
        "2 with the same code were only screened, to 2%."
    )


@pytest.mark.parametrize(
    ("after", "blocking", "attempts"),
    [
        ({"time": 200e-6, "wall_time": 230e-6}, {"time", "wall_time"}, 6),
        ({"time": 50e-6, "wall_time": 80e-6}, set(), 6),
        ({"time": 50e-6, "wall_time": 230e-6}, {"wall_time"}, 12),
        ({"time": 105e-6, "wall_time": 230e-6}, {"time", "wall_time"}, 12),
    ],
)
def test_a_plain_change_in_time_confirms_only_a_like_one_on_the_host(
    compare, monkeypatch, after, blocking, attempts
):
    monkeypatch.setattr(PairedComparison, "_is_edited", lambda *_: True)
    comparison, spent = compare({"k": Behaviour()}, {"k": Behaviour(**after, code=WIDER)})
    assert {own.metric for own in comparison.differences if own.blocks} == blocking
    assert spent["k"] == attempts


TUNED = [
    Behaviour(),
    Behaviour(time=121e-6, wall_time=151e-6, code=WIDER),
    Behaviour(time=35e-6, wall_time=65e-6, peak_memory=96e6, code=replace(CODE, code="padded")),
]


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(TUNED, 2)))
@pytest.mark.parametrize("side", ["base", "head"])
def test_a_side_that_differs_from_itself_is_not_blamed(compare, first, second, side):
    base = replace(first, afresh=second if side == "base" else None)
    head = replace(second, afresh=first if side == "head" else None)
    comparison, _ = compare({"k": base}, {"k": head})
    assert comparison.exit_code == 0 and not comparison.having(Verdict.IMPROVED)
    [time] = [own for own in comparison.differences if own.metric == "time"]
    assert f"tuning is not repeatable: compiled afresh, the {side} ran" in time.note


def test_chance_earns_no_pass_for_a_head_that_is_worse_each_time(compare):
    slow = Behaviour(time=300e-6, code=WIDER, afresh=Behaviour(time=280e-6, code=replace(CODE, code="c")))
    comparison, _ = compare({"k": Behaviour()}, {"k": slow})
    assert comparison.exit_code == 3 and "worse each time" in comparison.probable[0].note


def test_what_was_compiled_afresh_stays_out_of_the_history(library):
    project, ids, _ = library({"k": TUNED[0]}, {"k": replace(TUNED[1], afresh=TUNED[2])})
    compare_commits(project, *ids, targets=["h100"])
    fingerprints = {attempt.facts.fingerprint for attempt in project.store.attempts(commits=ids)}
    assert fingerprints == {repr(CODE), repr(WIDER)}


@pytest.mark.parametrize(("is_edited", "is_screened"), [(True, False), (False, True)])
def test_a_screen_is_not_trusted_with_an_edited_hosts_time(library, monkeypatch, is_edited, is_screened):
    """The footprint that shows the edit comes only with the screen."""
    project, ids, spent = library({"k": Behaviour()}, {"k": Behaviour(wall_time=137e-6)})
    monkeypatch.setattr(PairedComparison, "_is_edited", lambda *_: is_edited and bool(spent))
    comparison = compare_commits(project, *ids, targets=["h100"])
    assert {own.screened for own in comparison.differences} == {is_screened}


def test_a_sure_change_under_the_threshold_is_shown(compare):
    comparison, _ = compare({"k": Behaviour()}, {"k": Behaviour(time=100.7e-6, code=WIDER)})
    assert comparison.exit_code == 0 and [own.case for own in comparison.sure_but_small] == ["k"]


def test_a_rate_above_the_cards_peak_is_called_out(compare):
    comparison, _ = compare(*[{"k": Behaviour(details={"bytes": "1e9"})}] * 2)
    assert any("peak" in note for note in comparison.notes)


def test_bisect_narrows_by_fingerprint_and_confirms_by_timing(library):
    project, ids, spent = library(
        *[{"k": Behaviour()}] * 11, *[{"k": Behaviour(time=103e-6, code=WIDER)}] * 6
    )
    found = bisect_commits(project, ids[0], ids[-1], ["k"], target="h100")
    assert (found.first_bad.commit, found.difference.verdict) == (ids[11], Verdict.REGRESSED)
    assert spent["k"] == 12 + 4 + 14  # the ends, one for each step, and the culprit against its parent


def test_a_doubt_that_was_not_pursued_gives_no_advice_that_would_not_help(compare):
    base, head = (
        {f"case{n}": Behaviour(wall_time=time, code=None) for n in range(6)} for time in (130e-6, 139.5e-6)
    )
    found, _ = compare(base, head)
    doubts = [d for d in found.differences if d.verdict is Verdict.INCONCLUSIVE and d.head_attempts < 10]
    assert doubts and all("no more processes were spent" in doubt.note for doubt in doubts)
