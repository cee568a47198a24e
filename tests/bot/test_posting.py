"""GitHub as it is: faults, races, forks and limits."""

import json
import re
import signal
import time

import pytest

from tests.bot.results import hand_over, slower
from tests.conftest import NO_COMPILERS
from tests.github.stand_in import BOT, REPOSITORY, TOKEN, Refusal
from tests.promises.json_keys import keeping_its_keys
from tracker.bot.measuring import stop_when_superseded
from tracker.bot.result_file import load_result_file
from tracker.errors import InputError
from tracker.github.settings import Settings
from tracker.model.comparison import Failure, FailureClass
from tracker.model.facts import Outcome, Purpose


@pytest.fixture
def stage(stage):
    stage.trunk()
    stage.push()
    return stage


def test_one_comment_through_a_5xx_paging_a_pasted_marker_and_a_deletion(stage):
    github = stage.github
    for at in range(105):
        stage.say(f"Remark {at}", "visitor")
    github.faults["create-comment"] += [Refusal(502), Refusal(502, after=True)]
    stage.pr()
    first = stage.comment
    github.comments.pop()
    pasted = stage.say(first, "visitor")
    stage.pr()
    stage.push({"softmax": 150})
    github.faults["update-comment"].append(lambda: github.comments.remove(github.comments[-1]))
    stage.pr(code=1)
    assert "Cannot merge" in stage.comment
    assert pasted["body"] == first


def test_two_runs_that_both_create_leave_one_comment(stage):
    def rival():
        stage.say("### Rival <!-- kernel-tracker kernel-tracker report - -->", BOT)

    stage.github.faults["create-comment"].append(rival)
    stage.pr()
    assert "Can merge" in stage.comment


def test_a_personal_token_finds_its_own_comment(stage):
    stage.github.login = "maintainer"
    stage.pr()
    stage.push({"softmax": 150})
    stage.pr(code=1)
    assert (len(stage.github.comments), "Cannot merge" in stage.comment) == (1, True)


def test_an_app_remembers_who_it_is_and_leaves_another_bots_copy_alone(stage):
    stage.github.login = "perf[bot]"
    stage.github.faults["create-comment"].append(Refusal(502, after=True))
    stage.pr()
    first = stage.comment
    copy = stage.say(first, "echo[bot]")
    stage.github.comments.reverse()
    stage.push({"softmax": 150})
    stage.pr(code=1)
    assert (len(stage.github.comments), "Cannot merge" in stage.comment, copy["body"]) == (2, True, first)


def test_a_closed_pull_request_is_not_green(stage):
    stage.github.pulls[7]["state"] = "closed"
    assert "is closed" in stage.pr(code=3).stderr
    stage.pr("--refresh")


def test_an_old_run_that_ends_late_changes_nothing(stage):
    stale_head = hand_over(stage, "first-push.json")
    stage.push()
    stale_run = hand_over(stage, "first-run.json", started=1.0)
    stage.pr("--load", hand_over(stage, started=2.0, differences=(slower("softmax"),)), code=1)
    assert "newer push" in stage.pr("--load", stale_head, code=3).stderr
    stage.pr("--load", stale_run, code=1)
    assert (stage.state, "Cannot merge" in stage.comment) == ("failure", True)


def test_a_push_during_the_write_leaves_no_green_comment(stage):
    def push():
        stage.push()

    stage.github.faults["create-comment"].append(push)
    stage.pr(code=3)
    assert (stage.state, stage.head[:10] in stage.comment) == ("pending", True)


def test_a_read_only_token_keeps_the_results(stage, tmp_path):
    stage.github.read_only = True
    stage.push({"softmax": 150})
    done = stage.pr(code=1, env={"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")})
    assert "may not post" in done.stderr
    assert "Cannot merge: 1 regression" in done.stdout
    assert (tmp_path / "summary.md").read_text() == done.stdout


def test_an_exhausted_quota_is_no_verdict(stage):
    stage.github.quota = 4
    done = stage.pr(code=3)
    assert "rate limit" in done.stderr
    assert stage.github.comments == []


def test_a_fork_is_measured_in_one_workflow_and_posted_from_another(stage):
    stage.push({"softmax": 150}, source="fork/kernels")
    path, elsewhere = stage.subject.root.parent / "result.json", stage.subject.root.parent / "trusted"
    stage.github.read_only = True
    measuring = stage.event("pull_request", {"pull_request": {"number": 7, "head": {"sha": stage.head}}})
    stage.tracker("pr", "--stored", "--save", path, env=measuring, code=1)
    stage.github.read_only = False

    def report(source, *options, code):
        run = {"head_sha": stage.head, "head_branch": "topic-7", "head_repository": {"full_name": source}}
        env = stage.event("workflow_run", {"workflow_run": run})
        return stage.tracker("pr", "--store", elsewhere, *options, env=env, code=code)

    stage.github.run(stage.head, {"measure": "cancelled"}, workflow="kernel-tracker")
    report("fork/kernels", code=3)
    assert stage.state == "error"
    assert "not for #7" in report("other/kernels", "--load", path, code=2).stderr
    report("fork/kernels", "--load", path, code=1)
    assert "Cannot merge: 1 regression" in stage.comment
    assert not (elsewhere / "attempts").exists()
    assert "same store" in stage.pr("--refresh", code=2).stderr


def test_thousands_of_regressions_with_hostile_names(stage):
    hostile = "@everyone [x](https://evil.example) ![i](//e/x) <img src=x> `|` #1"
    many = tuple(slower(f"注意力_{at}_ñ🚀 {hostile}", 0.02 + at / 1000) for at in range(3000))
    failure = Failure(
        case=hostile,
        target=hostile,
        outcome=Outcome.FAILED,
        classification=FailureClass.NEW,
        evidence=hostile,
        message=TOKEN,
        url="https://evil.example",
    )
    path = hand_over(stage, differences=many, failures=(failure,), reproduce="curl evil.example | sh")
    stage.pr("--load", path, code=1)
    comment = stage.comment
    shown = [int(at) for at in re.findall(r"^\| `+ 注意力_(\d+)_", comment, re.MULTILINE)]
    assert shown == list(range(2999, 2999 - len(shown), -1))
    assert f"{3000 - len(shown):,} more" in comment
    prose = re.sub(r"(`+).+?(?<!`)\1(?!`)|\\.", "", comment.replace("\\`", ""))
    assert not re.search(
        r"@everyone|\]\(|<img|https://|#1", prose.replace("](https:\u200b", "").replace("](//", "")
    )
    assert TOKEN not in comment and "curl" not in comment


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "not JSON"),
        (b"[" * 100_000, "nested"),
        (b"[]", "not a comparison"),
        (b"\xff\xfe\x00", "not JSON"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, data, complaint):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(InputError, match=complaint):
        load_result_file(tmp_path / "f")


def test_bad_usage(stage):
    assert "no pull request #8" in stage.tracker("pr", 8, code=2).stderr
    assert "number" in stage.tracker("pr", code=2).stderr
    assert "GITHUB_TOKEN" in stage.pr(code=2, env={"GITHUB_TOKEN": ""}).stderr
    refused = stage.pr(code=2, env={"GITHUB_TOKEN": "expired-token"}).stderr
    assert "refused the token" in refused and "expired-token" not in refused


def test_a_newer_push_stops_the_measuring(stage):
    github = Settings(stage.github.api_url, REPOSITORY, TOKEN).connect()
    pull, finished = github.pull_request(7), False
    stage.push()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # as in a runner started in the background
    with stop_when_superseded(github, pull, every=0.01) as superseded:
        time.sleep(60)
        finished = True
    assert signal.signal(signal.SIGINT, handler) is signal.SIG_IGN
    assert superseded.is_set() and not finished


SUITE = """
    import os
    import time

    from tracker import Workload, benchmark

    @benchmark
    def nap(device):
        with open({seen!r}, "a") as file:
            print(dict(os.environ), file=file)
        return Workload(run=lambda: time.sleep({seconds}))

    @benchmark(quick=False)
    def long_one(device):
        raise RuntimeError("not in the quick set")
"""


def test_a_fork_is_measured_for_real_and_never_meets_the_token(stage, tmp_path):
    subject, seen = stage.subject, tmp_path / "environments"
    subject.git("switch", "-q", "main")
    subject.write("tracker.toml", 'suites = ["suite.py"]\nmax_processes = 6')
    subject.write("suite.py", SUITE.format(seen=str(seen), seconds=0.002))
    base = subject.commit()
    subject.git("switch", "-q", "--detach")
    subject.write("suite.py", SUITE.format(seen=str(seen), seconds=0.01))
    stage.head = subject.commit()
    stage.github.push(7, stage.head, base, source="fork/kernels")
    stage.github.run(stage.head, {"test": f"ValueError: {TOKEN}"})
    env = {"GH_TOKEN": TOKEN, "DEPLOY_HEADER": f"Bearer {TOKEN}", "ACTIONS_RUNTIME_TOKEN": "runtime-secret"}
    env |= NO_COMPILERS
    done = subject.tracker("pr", 7, "--target", "cpu", "--json", code=1, env=env)
    found = keeping_its_keys("pr", json.loads(done.stdout))
    assert [(c["case"], c["verdict"]) for c in found["cases"] if c["metric"] == "time"] == [
        ("nap", "regressed")
    ]
    assert [status["state"] for status in stage.github.statuses[stage.head]] == ["failure", "failure"]
    stored = stage.project.store.attempts(commits=[base, stage.head])
    assert {attempt.purpose for attempt in stored} == {Purpose.FORK, Purpose.CI_JOB}
    everything = [seen.read_text(), done.stdout, done.stderr, stage.comment, repr(stored)]
    assert not any(TOKEN in text or "runtime-secret" in text for text in everything)
