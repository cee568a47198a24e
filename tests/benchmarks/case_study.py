"""Replays a library's history as its maintainers would have lived it, and checks every incident in pairs.

    python -m tests.benchmarks.case_study CLONE --out FOLDER [--tip REV] [OPTIONS OF `tracker schedule`]

It runs `tracker init` in a copy of the clone, and then `tracker schedule`. Each incident's ends are compared
again, which gives its cause or shows it to be false. The first culprit is then put to `tracker pr --dry-run`,
against the stand-in for GitHub. FOLDER keeps the store and the reports, so a second run goes on from there.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.github.stage import stand_in
from tests.github.stand_in import REPOSITORY, TOKEN
from tracker.model.placeholders import is_placeholder
from tracker.names.patterns import selection_options

PROJECT = Path(__file__).resolve().parents[2]
MOST_CASES = 3  # of an incident, worst first


class Replay:
    def __init__(self, root, out, target):
        self.root, self.out, self.seconds = root, out, {}
        self.target = ["--target", target] if target else []
        path = os.pathsep.join(filter(None, [str(PROJECT), os.environ.get("PYTHONPATH")]))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "GH_"))}
        self.env = inherited | {"PYTHONPATH": path, "TRACKER_STORE": str(out / "store")}

    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.root, text=True).strip()

    def tracker(self, command, *words, keep, env=None):
        print(f"\n$ tracker {command} {' '.join(words)}")
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "tracker", command, *words],
            cwd=self.root,
            env=self.env | (env or {}),
            stdout=subprocess.PIPE,
            text=True,
        )
        self.seconds[command] = self.seconds.get(command, 0) + time.monotonic() - began
        (self.out / keep).write_text(done.stdout)
        if not done.stdout:
            sys.exit(f"tracker {command} exited with {done.returncode}, and printed nothing.")
        return done.stdout

    def is_confirmed(self, incident, options):
        ends = incident["last_good"], incident["first_bad"]
        if ends[0] in (None, ends[1]):
            return False
        words = *ends, *patterns_of(incident), *options, *self.target, "--json"
        found = json.loads(self.tracker("compare", *words, keep=f"{incident['id']}.json"))
        slower = [own for own in found["cases"] if own["gates"] and own["verdict"] == "regressed"]
        broken = [own for own in found["failures"] if own["side"] == "head"]
        for own in slower:
            print(f"{own['case']}: {own['metric']} {own['change'] or 0:+.1%}", *own["why"], sep="\n    ")
        for own in broken:
            print(f"{own['case']}: {own['outcome']}: {own['message']}")
        return found["exit_code"] == 1

    def as_pull_request(self, incident, *, whole_script):
        """A pull request runs its own scripts, whose cases may have other names than the replay's."""
        script = re.match(r"[^.\[]*", cases_of(incident)[0])[0]
        patterns = ["-k", f"{script}."] if whole_script else patterns_of(incident)
        with stand_in() as github:
            github.push(
                1, incident["first_bad"], incident["last_good"], base=self.git("branch", "--show-current")
            )
            env = {"GITHUB_API_URL": github.api_url, "GITHUB_REPOSITORY": REPOSITORY, "GITHUB_TOKEN": TOKEN}
            words = "1", "--dry-run", *patterns, *self.target
            print(self.tracker("pr", *words, keep="comment.md", env=env))


def patterns_of(incident):
    return selection_options(None, cases_of(incident)[:MOST_CASES])


def cases_of(incident):
    return sorted(dict.fromkeys(own["case"] for own in incident["cases"]), key=is_placeholder)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--out", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--tip", default="HEAD", help="the newest commit to replay")
    parser.add_argument("--baseline", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--suites-from", metavar="REV", help="default: each commit's own benchmarks")
    parser.add_argument("--target")
    parser.add_argument("--skip-checks", action="store_true", help="only schedule; a later run checks")
    arguments, options = parser.parse_known_args()
    sys.stdout.reconfigure(line_buffering=True)
    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        replay = Replay(Path(folder), arguments.out, arguments.target)
        replay.git("clone", "--quiet", str(arguments.clone.resolve()), ".")
        donor = (
            ["--suites-from", replay.git("rev-parse", arguments.suites_from)] if arguments.suites_from else []
        )
        replay.git("reset", "--quiet", "--hard", arguments.tip)
        replay.git("remote", "remove", "origin")  # or the schedule would fetch past the tip
        print(replay.tracker("init", keep="init.txt"))
        config = replay.root / "tracker.toml"
        config.write_text(f"baselines = {json.dumps(arguments.baseline)}\n{config.read_text()}")
        report = json.loads(
            replay.tracker("schedule", *options, *donor, *replay.target, "--json", keep="schedule.json")
        )
        print(report["targets"], replay.tracker("regressions", "--all", keep="regressions.txt"), sep="\n")
        incidents = json.loads(replay.tracker("regressions", "--json", keep="regressions.json"))["incidents"]
        raised = [own for own in incidents if own["state"] != "noise" and not arguments.skip_checks]
        confirmed = [own for own in raised if replay.is_confirmed(own, donor)]
        culprits = [own for own in confirmed if not own["untested"]]
        if culprits:
            replay.as_pull_request(culprits[0], whole_script=bool(donor))
        print()
        for own in raised:
            kind = "culprit" if own in culprits else "range" if own in confirmed else "NOT CONFIRMED"
            print(
                f"{kind}, {own['state']}: {replay.git('log', '-1', '--format=%h %as %s', own['first_bad'])}"
            )
    print(f"Closed as noise by the schedule: {sum(own['state'] == 'noise' for own in incidents)}.")
    print("Minutes:", ", ".join(f"{name} {seconds / 60:.1f}" for name, seconds in replay.seconds.items()))


if __name__ == "__main__":
    main()
