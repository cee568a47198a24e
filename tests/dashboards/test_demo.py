import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.conftest import importing_from
from tests.dashboards.browsing import follow
from tests.history.timeline import Timeline
from tracker.bundled import bundled_folder
from tracker.model.facts import Attempt, Outcome
from tracker.store import Store

RECORDING = bundled_folder("dashboards") / "recording"
RECORDER = Path(__file__).parents[2] / "examples" / "kernel_library" / "record_demo.py"


def contents():
    return {path: path.read_bytes() for path in RECORDING.rglob("*") if path.is_file()}


def test_the_recording_is_small_and_from_an_h100():
    attempts = Store(str(RECORDING)).attempts(outcomes=[Outcome.PASSED])
    assert sum(map(len, contents().values())) < 1_000_000
    assert len({attempt.commit for attempt in attempts}) >= 30
    assert all("H100" in attempt.environment["device"] for attempt in attempts)
    assert all(attempt.details["fingerprint"] for attempt in attempts)


def test_in_the_recording_only_the_planted_commits_change_anything(subject):
    subjects = {commit.id: commit.subject for commit in Store(str(RECORDING)).commits().values()}
    changes = subject.json("changes", "--store", RECORDING)["changes"]
    found = {(change["case"].partition("[")[0], subjects[change["commit"]]) for change in changes}
    assert len(found) == 4
    assert [(benchmark, words) for benchmark, words in found if benchmark not in words] == []


def test_the_demo_runs_on_a_copy_without_git_torch_or_ray(subject, serving, page):
    for name in ("torch", "ray"):
        subject.write(f"absent/{name}.py", "raise ImportError")
    scratch = subject.root / "scratch"
    scratch.mkdir()
    before = contents()
    env = {"PATH": "", "TMPDIR": str(scratch)} | importing_from(subject.root / "absent")
    with serving(subject, "demo", env=env) as address:
        page.goto(address)
        main = page.get_by_test_id("stMain")
        expect(main).to_contain_text("The changes were planted")
        expect(main).to_contain_text("up to date")
        page.locator("a.incident", has_text="Use smaller matmul tiles").click()
        expect(page.locator(".kernel tr", has_text="grid")).to_contain_text("32×64")
        page.get_by_label("Reason").fill("Trying it out")
        page.get_by_label("Your name").fill("Tester")
        page.get_by_role("button", name="Call it noise").click()
        expect(main).to_contain_text("Called noise by Tester")
        page.get_by_test_id("stTopNavLink").filter(has_text="Incidents").click()
        page.locator("a.incident", has_text="equilibrium").click()
        expect(main).to_contain_text("argument 5 = 50 → 51")
        assert set(re.findall(r"\d+\.\d%", main.inner_text())) == {"2.0%"}
        follow(page, "./benchmark?name=rms_norm_by_width&y=speedup")
        expect(main).to_contain_text(re.compile(r"4\.\d+×"))
    assert contents() == before
    assert not list(scratch.iterdir())


def test_an_old_recording_raises_no_alarm(tmp_path):
    from tracker_dashboard.access import Access
    from tracker_dashboard.data import DashboardData

    timeline = Timeline(tmp_path, 5)
    timeline.add("scan", [1.0] * 5, started=1e9)
    for is_demo in (False, True):
        data = DashboardData(timeline.project(), Access("127.0.0.1"), is_demo=is_demo)
        assert bool(data.alarms(now=data.now())) != is_demo


def test_packing_keeps_the_values_and_drops_private_names(tmp_path):
    timeline = Timeline(tmp_path, 2)
    private = {"host": "rack7-secret", "gpu_id": "GPU-0secret", "driver": "580.65"}
    timeline.add("scan", [1.5, 2.5], environment=private)
    log = 'File "/home/secret/a1/tinykernels/axpy.py", line 3, on rack7-secret'
    timeline.store.add_attempts([Attempt(case="scan", commit="c1", outcome=Outcome.FAILED, log=log)])
    packed = tmp_path / "packed"
    subprocess.run([sys.executable, RECORDER, "pack", timeline.store.location, "--into", packed], check=True)
    failed, *passed = Store(str(packed)).attempts()
    assert failed.log == 'File "tinykernels/axpy.py", line 3, on gpu-host-1'
    assert [attempt.measurement("time").value for attempt in passed] == [1.5, 2.5]
    assert passed[0].environment == {"host": "gpu-host-1", "gpu_id": "GPU-1", "driver": "580.65"}
