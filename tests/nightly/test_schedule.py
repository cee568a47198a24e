"""`tracker schedule`, night after night, on a trunk whose commits say how slow they are."""

import time
from collections import Counter

import pytest

from tests.cluster.local_cluster import wait_for
from tests.ports import free_port
from tracker.model.records import Announced
from tracker.store import Store

SUITE = """
    import time
    from pathlib import Path
    from tracker import Workload, benchmark
    import speeds

    @benchmark
    def steady(device):
        # A bad night: slow until the first comparison, which is the first to run an earlier commit.
        blip = Path({cues!r}, "blip")
        if not speeds.BLIP:
            blip.unlink(missing_ok=True)
        seconds = 0.008 if blip.exists() else 0.002
        return Workload(run=lambda: time.sleep(seconds))

    @benchmark
    def slowed(device):
        return Workload(run=lambda: time.sleep(speeds.SLOWED))

    @benchmark
    def broken(device):
        assert speeds.WORKS, "it broke"
        return Workload(run=lambda: time.sleep(0.002))
"""


def test_a_night_confirms_bisects_closes_noise_and_announces_once(local_stage, make_subject, webhook):
    stage, origin, clone = local_stage, make_subject(), local_stage.subject

    def commit(message, slowed=0.002, works=True, blip=False):
        origin.write("speeds.py", f"SLOWED, WORKS, BLIP = {slowed}, {works}, {blip}")
        return origin.commit(message)

    settings = "processes = 2\nmax_processes = 4\n[metrics.time]\nthreshold = 0.5\n"
    origin.write("tracker.toml", f'suites = ["suite.py"]\n{settings}')
    origin.write("suite.py", SUITE.format(cues=str(stage.cues)))
    early = [commit(f"Early {number}") for number in range(5)]
    clone.git("clone", "-q", origin.root, ".")
    report, _ = stage.tracker("schedule", "--no-skip", env=webhook.env)
    assert report["targets"][0]["measured"][:2] == [early[-1], early[0]]
    assert sorted(report["targets"][0]["measured"]) == sorted(early)
    assert (report["incidents"], webhook.messages) == ([], [])

    commit("Harmless")
    slow = commit("Slow <!channel> down", slowed=0.008)
    breaking = commit("Break", slowed=0.008, works=False)
    commit("Harmless too", slowed=0.008, works=False, blip=True)
    stage.cue("blip")
    webhook.status = 500
    report, said = stage.tracker("schedule", "--commits", "1", code=3, env=webhook.env)
    named = {i["first_bad"]: ([c["case"] for c in i["cases"]], i["untested"]) for i in report["incidents"]}
    assert named == {slow: (["slowed"], []), breaking: (["broken"], [])}
    assert (report["targets"][0]["confirmed"], report["targets"][0]["noise"]) == (["slowed"], ["steady"])
    assert "Cannot announce" in report["troubles"][0] and "s3cret" not in said + str(report)
    assert clone.git("rev-parse", "HEAD") == early[-1]

    webhook.status, stored = 200, len(stage.store.attempts())
    for announced in (2, 0):
        report, _ = stage.tracker("schedule", "--commits", "1", env=webhook.env)
        assert len(report["announced"]) == announced
    assert len(stage.store.attempts()) == stored
    (message,) = webhook.messages
    assert slow[:10] in message and "&lt;!channel&gt;" in message and "<!" not in message


def test_overlapped_killed_and_out_of_time_it_repeats_nothing(stage):
    stage.write(cases=3)
    stage.subject.commit()
    night = ("schedule", "--target", "cpu-m")
    stall = stage.cue("stall 2")
    first = stage.start(*night)
    stage.stalled()
    wait_for(lambda: len(stage.store.attempts()) == 2, "the first results")
    assert stage.tracker(*night)[0]["targets"][0]["busy"]
    first.kill()
    first.communicate()

    report, _ = stage.tracker(*night, "--budget", "6s")
    assert report["out_of_time"] and not any(watch["measured"] for watch in report["targets"])
    stall.unlink()
    assert len(stage.tracker(*night)[0]["targets"][0]["measured"]) == 2
    passes = Counter((a.commit, a.case) for a in stage.store.attempts(outcomes=["passed"]))
    assert list(passes.values()) == [1] * 6


def test_an_idle_trunk_is_measured_again_daily_and_after_an_upgrade(local_stage, tmp_path):
    stage = local_stage
    older = stage.write(cases=1)
    tip = stage.subject.commit()
    night = ("schedule", "--target", "cpu-m", "--commits")
    stage.tracker(*night, "1")

    def replayed(name, change):
        """A store with the same night in it, altered."""
        store, attempts = Store(str(tmp_path / name)), stage.store.attempts()
        for attempt in attempts:
            change(attempt)
        store.add_attempts(attempts)
        store.add_plans(stage.store.plans())
        return store

    store = replayed("yesterday", lambda attempt: setattr(attempt, "started", time.time() - 86_400))
    for _ in range(201):
        store.add_record(Announced("filler"))
    report, _ = stage.tracker(*night, "1", "--store", store.location)
    assert report["targets"][0]["measured"] == [tip]
    assert store.loose_files() == 0

    store = replayed("old torch", lambda attempt: attempt.environment.update(torch="1.0"))
    newest = stage.subject.commit()
    report, said = stage.tracker(*night, "3", "--store", store.location)
    assert "cpu-m now has torch" in said
    assert (report["targets"][0]["measured"], report["targets"][0]["untouched"]) == ([tip], [newest])
    assert not store.attempts(commits=[older])


def test_with_the_cluster_down_a_silent_target_is_still_announced(subject, webhook):
    subject.write("tracker.toml", "[targets.h100]")
    subject.commit()
    words = "schedule", "--address", f"127.0.0.1:{free_port()}"
    assert "No Ray cluster answers" in subject.json(*words, code=3, env=webhook.env)["troubles"][0]

    with subject.start(*words, "--every", "1s", env=webhook.env) as loop:
        try:
            for _ in range(2):
                wait_for(lambda: "No open incident" in loop.stdout.readline(), "a round")
            loop.terminate()
            assert "Traceback" not in loop.communicate(timeout=60)[1]
        finally:
            loop.kill()
    (message,) = webhook.messages
    assert "h100 has sent no result yet" in message


@pytest.mark.parametrize(
    ("words", "env", "complaint"),
    [
        (["--budget", "soon"], {}, "--budget takes a time"),
        (["--every", "0"], {}, "--every takes a time"),
        (["--target", "h10"], {}, "Did you mean 'h100'"),
        ([], {"TRACKER_WEBHOOK_URL": "hooks/s3cret"}, "must be an https:// address"),
    ],
)
def test_bad_input_is_refused_before_ray_starts(subject, words, env, complaint):
    subject.commit()
    said = subject.tracker("schedule", *words, code=2, env=env).stderr
    assert complaint in said and "s3cret" not in said
