"""Each fault ends with the right outcome. The `stage` fixture checks that no process is left."""

from importlib import metadata

import pytest

from tests.cluster.local_cluster import LocalCluster, wait_for
from tests.cluster.stage import QUICK_START, Stage, outcomes_of

ACTOR = "ray::DeviceActor"


def node_named(stage, name):
    return next(node for node in stage.cluster.nodes if node.name == name)


def test_a_killed_worker_costs_one_attempt(stage):
    stage.write(cases=2)
    stall = stage.cue("stall 1")
    run = stage.start("run", "HEAD", "--target", "cpu-m")
    node = node_named(stage, stage.stalled())
    wait_for(stage.store.attempts, "the first result to leave the node")
    assert node.kill(ACTOR)
    stall.unlink()
    report, said = stage.finish(run)

    assert outcomes_of(report) == ["passed"] * 2
    assert not any(result["flaky"] for result in report["results"])
    assert (stage.outcomes(0), stage.outcomes(1)) == (["passed"], ["infra", "passed"])
    assert "the node or its Ray worker was lost" in said


@pytest.mark.parametrize("victim", ["raylet", "node"])
def test_work_moves_from_a_lost_node_to_another(stage, victim):
    doomed = stage.cluster.add(victim, {"ray.io/accelerator-type": victim}, env=QUICK_START).ready()
    labels = f'labels = {{ "ray.io/accelerator-type" = "in({victim},AMD-Instinct-MI300X-OAM)" }}'
    stage.write(cases=2, targets={"cpu-x": labels})
    stalls = [stage.cue(f"stall {case}") for case in (0, 1)]
    run = stage.start("run", "HEAD")
    assert {stage.stalled(), stage.stalled()} == {victim, "m1"}
    assert doomed.kill("raylet/raylet" if victim == "raylet" else "")
    wait_for(lambda: not doomed.processes("bootstrap.py") + doomed.processes("sleep 900"), "its work to end")
    for stall in stalls:
        stall.unlink()
    report, _ = stage.finish(run)
    doomed.stop()

    assert outcomes_of(report) == ["passed"] * 2
    assert sorted([stage.outcomes(0), stage.outcomes(1)]) == [["infra", "passed"], ["passed"]]


def test_a_case_that_kills_its_worker_is_given_up_alone(stage):
    stage.write(cases=3)
    kill = f"""if n == 1:
        import psutil
        time.sleep(0.5)  # for the first result to leave the node
        for p in psutil.process_iter(["cmdline", "environ"]):
            ours = (p.info["environ"] or {{}}).get("TEST_NODE_MARK") == os.environ["TEST_NODE_MARK"]
            if ours and {ACTOR!r} in " ".join(p.info["cmdline"]):
                p.kill()
        time.sleep(60)"""
    stage.cue("script m1", kill)
    report, said = stage.tracker("run", "HEAD", "--target", "cpu-m", code=3)
    assert outcomes_of(report) == ["passed", "infra", "passed"]
    assert "gave up case[n=1], which was cut off 3 times" in said


FULL_DISK = "Path('/dev/full').write_text('results')"
SHARED_GPU = "import tracker.harness.timing.cpu as cpu; cpu.Cpu.is_contended = lambda _: True"


@pytest.mark.parametrize(
    ("script", "why"),
    [(FULL_DISK, "No space left on device"), (SHARED_GPU, "another process is using the GPU")],
)
def test_a_node_that_keeps_failing_is_set_aside_and_its_work_done_elsewhere(stage, script, why):
    stage.write(cases=4)
    stage.cue("script h1", script)
    stalls = [stage.cue(f"stall {case} h2") for case in range(4)]
    run = stage.start("run", "HEAD", "--target", "cpu-h")
    line = wait_for(
        lambda: "set aside" in (line := run.stderr.readline()) and line, "the node to be set aside"
    )
    for stall in stalls:
        stall.unlink()
    report, _ = stage.finish(run)

    assert why in line
    assert outcomes_of(report) == ["passed"] * 4
    assert not any(result["flaky"] for result in report["results"])
    assert all(why in attempt.message for attempt in stage.store.attempts(outcomes=["infra"]))
    assert len({attempt.environment["card"] for attempt in stage.store.attempts(outcomes=["passed"])}) == 1


def test_another_version_or_token_is_named(stage):
    old = stage.cluster.add("old", {"pool": "old"}, env=QUICK_START | {"TEST_TRACKER_VERSION": "0.0.1"})
    stage.write(cases=1, targets={"cpu-old": 'labels = { pool = "old" }'})
    _, said = stage.tracker("run", "HEAD", code=3, env={"TEST_RAY_VERSION": "2.0.0"})
    assert "Cannot join the Ray cluster" in said and "Version mismatch" in said and "2.0.0" in said
    assert f"pip install 'ray=={metadata.version('ray')}'" in said

    _, said = stage.tracker("run", "HEAD", code=3, env={"RAY_AUTH_TOKEN": "wrong"})
    assert "Cannot join the Ray cluster" in said and "token" in said

    old.ready()
    report, said = stage.tracker("run", "HEAD", code=3)
    old.stop()
    assert outcomes_of(report) == ["infra"]
    assert "it has Kernel Tracker 0.0.1" in report["results"][0]["message"]


def test_a_dead_head_ends_the_run_with_no_verdict(subject, tmp_path):
    hasty = {"RAY_gcs_rpc_server_reconnect_timeout_s": "3"}  # Ray's own setting; 60 by default
    with LocalCluster(cpus=1, env=QUICK_START | hasty) as cluster:
        stage = Stage(subject, cluster, tmp_path)
        stage.write(cases=3, targets={"cpu": ""})
        stage.cue("stall 2")
        run = stage.start("run", "HEAD", env=hasty)
        stage.stalled()
        wait_for(lambda: len(stage.store.attempts()) == 2, "the first results")
        assert cluster.head.kill("gcs_server")
        report, said = stage.finish(run, code=3)
        assert outcomes_of(report) == ["passed", "passed", "infra"]
        assert stage.outcomes(2) == ["infra"]
        wait_for(
            lambda: not cluster.head.processes("bootstrap.py") + cluster.head.processes("sleep 900"),
            "the end",
        )

        _, said = stage.tracker("run", "HEAD", code=3)
        assert f"No Ray cluster answers at {cluster.address}" in said
