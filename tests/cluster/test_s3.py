"""The store on a real S3 server, and a store that goes away."""

import secrets
import shutil

import pytest

from tests.cluster.local_cluster import wait_for
from tests.cluster.s3_server import BUCKET, S3Server
from tests.cluster.stage import outcomes_of
from tracker.model.facts import Attempt, Outcome
from tracker.store import Store
from tracker.store.outbox import Outbox


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on the path")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with S3Server(tmp_path_factory.mktemp("s3")) as started:
            for name, value in started.env.items():
                patch.setenv(name, value)
            yield started


@pytest.fixture
def location(server, subject):
    place = f"s3://{BUCKET}/{secrets.token_hex(4)}/my store"
    subject.env |= server.env | {"TRACKER_STORE": place}
    return place


def test_commands_share_a_bucket_with_several_writers(location, subject):
    writers = []
    for case in "abc":
        rows = "".join(f"c{n},{case},{2 if n >= 20 else 1},ms,{1_700_000_000 + n}\n" for n in range(30))
        subject.write(f"{case}.csv", f"commit,case,value,unit,timestamp\n{rows}")
        writers.append(subject.start("import", f"{case}.csv", "--target", "h100"))
    writers.append(subject.start("compact"))
    for writer in writers:
        assert (writer.communicate(timeout=200), writer.returncode)[1] == 0

    subject.tracker("compact")
    store = Store(location)
    assert (len(store.attempts()), store.loose_files()) == (90, 0)
    (incident,) = subject.json("regressions")["incidents"]
    assert (incident["first_bad"], len(incident["cases"])) == ("c20", 3)
    accepted = subject.json("triage", incident["id"], "accepted", "--reason", "worth it")
    assert accepted["incidents"][0]["state"] == "accepted"
    subject.tracker("forget", store.attempts(cases=["a"])[0].run, "--reason", "a bad import")
    assert len(subject.tracker("export").stdout.splitlines()) == 61
    assert not (subject.root / ".tracker").exists()


def test_results_wait_while_the_server_is_away_even_if_the_driver_is_killed(location, server, stage):
    """One test, since the server takes 15 s to come back. One run outlasts it, and another is killed."""
    first = stage.write(cases=4)
    middle, last = stage.subject.commit(), stage.subject.commit()
    stalls = [stage.cue("stall 1"), stage.cue("stall 3 m1")]
    cache = stage.cues / "cache"
    killed = stage.start("run", first, "--target", "cpu-m", env={"TRACKER_CACHE": str(cache)})
    lasting = stage.start("run", f"{first}..{last}", "--target", "cpu-h", "-k", "n=1]")
    assert len({stage.stalled(), stage.stalled()}) == 2
    store = Store(location)
    wait_for(store.attempts, "the first result")
    server.stop()
    try:
        stalls[0].unlink()
        wait_for(lambda: "will be written later" in killed.stderr.readline(), "the warning")
        (outbox,) = cache.glob("outbox/*")
        wait_for(lambda: len(Store(str(outbox)).attempts()) == 2, "results to wait on the disk")
        killed.kill()
        report, said = stage.finish(lasting, code=3)
        assert outcomes_of(report) == ["passed"] * 2 and "The results wait in" in said
        assert "Cannot read the store" in stage.subject.tracker("show", code=3).stderr
    finally:
        server.start()

    shown = stage.subject.json("show", first, env={"TRACKER_CACHE": str(cache)})
    assert outcomes_of(shown) == ["passed"] * 3 + ["missing"]
    assert outcomes_of(stage.subject.json("show", middle)) == ["passed"]
    assert len(store.attempts()) == 5 and not list(outbox.rglob("*.parquet"))


@pytest.mark.parametrize(
    ("env", "code", "complaint"),
    [
        ({"AWS_ACCESS_KEY_ID": "reader"}, 3, "Cannot write to the store"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, 3, "Cannot read the store"),
        ({"TRACKER_STORE": "s3://resutls/store"}, 2, "bucket, resutls, does not exist"),
        ({"TRACKER_STORE": "s3://key:s3cret@results/store"}, 2, "must not hold keys"),
        ({"TRACKER_STORE": "s3://results/store?regoin=x"}, 2, "Did you mean 'region'"),
        ({"TRACKER_STORE": "s3://"}, 2, "must look like s3://BUCKET/FOLDER"),
    ],
)
def test_a_store_that_cannot_be_written_fails_before_the_measuring(location, subject, env, code, complaint):
    said = subject.tracker("run", "--target", "cpu", code=code, env=env).stderr
    assert complaint in said and "s3cret" not in said


def test_a_file_that_is_sent_twice_counts_once(tmp_path):
    """A sender was killed between the upload and the removal, and the store was compacted meanwhile."""
    store = Store(str(tmp_path / "store"))
    outbox = Outbox(store)
    outbox.add(lambda local: local.add_attempts([Attempt(case="a", commit="c", outcome=Outcome.PASSED)]))
    (file,) = outbox.waiting()
    content = file.read_bytes()
    for tidy in (lambda: None, store.compact, store.compact):
        file.write_bytes(content)
        outbox.send()
        assert len(store.attempts()) == 1 and not outbox.waiting()
        tidy()
