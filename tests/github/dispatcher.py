"""GitHub Actions for the stand-in's repository: it starts the committed workflows, and plays their jobs."""

import secrets
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from tests.github import actions
from tests.github.runner import Runner
from tests.github.stand_in import REPOSITORY


@dataclass
class Started:
    run: dict  # the stand-in's
    workflow: dict
    event: str
    payload: dict
    actor: str
    is_approved: bool = False


@dataclass
class Played:
    name: str
    conclusion: str
    permissions: dict
    runner: Runner
    log: str


class Dispatcher:
    """It has one lasting runner. A job that asks for other labels gets a machine of its own."""

    def __init__(self, origin, github, folder, tool_cache):
        self.origin, self.github = origin, github
        self.variables, self.secrets = {}, {}
        self.played = []
        self._new_runner = lambda labels: Runner(folder / secrets.token_hex(4), labels, origin, tool_cache)
        self.runner = self._new_runner(["self-hosted", "linux", "gpu"])
        self._started, self._queue, self._held = {}, [], []

    def send(self, event, payload, commit="main", branch="main", actor="maintainer"):
        """Queues runs of the workflows that the commit has."""
        commit = self.origin.git("rev-parse", commit)
        for path in self.origin.git("ls-tree", "--name-only", commit, ".github/workflows/").splitlines():
            workflow = actions.parse(self.origin.git("show", f"{commit}:{path}"))
            if actions.is_triggered(workflow, event, payload):
                run = self.github.run(commit, {}, PurePosixPath(path).stem, event, branch, workflow["name"])
                started = Started(run, workflow, event, actions.with_repository(payload), actor)
                self._started[run["id"]] = started
                self._enqueue(started)

    def _enqueue(self, started):
        started.run |= {"status": "queued", "conclusion": None}
        self.github.jobs = [
            j for j in self.github.jobs if j["run_id"] != started.run["id"] or j["conclusion"]
        ]
        for name, job in started.workflow["jobs"].items():
            if "needs" not in job and actions.holds(job, self._context(started, "")):
                self._list_job(started, name, job)
        self._queue.append(started)

    def _list_job(self, started, name, job):
        place = {"run_id": started.run["id"], "run_attempt": started.run["run_attempt"], "name": name}
        for listed in self.github.jobs:
            if place.items() <= listed.items():
                return listed
        identity, now = self.github.tick()
        labels = job["runs-on"] if isinstance(job["runs-on"], list) else [job["runs-on"]]
        state = {"id": identity, "status": "queued", "conclusion": None, "started_at": now, "labels": labels}
        self.github.jobs.append(place | state | {"html_url": f"{self.github.url}/job/{identity}"})
        return self.github.jobs[-1]

    def approve(self):
        for started in self._held:
            started.is_approved = True
        self._queue, self._held = self._queue + self._held, []

    def play(self):
        """Until nothing is queued. Returns the jobs that ran, by their workflow's file and their name."""
        self.played = []
        while self._queue:
            started = self._queue.pop(0)
            if self._needs_approval(started):
                started.run["status"] = "waiting"
                self._held.append(started)
                continue
            self._play_run(started)
            # An event that the workflow's own token caused starts nothing, and only that token reruns here.
            if started.run["run_attempt"] == 1:
                self.send("workflow_run", {"action": "completed", "workflow_run": dict(started.run)})
            # GitHub promises no order. In this one our own run ends first, and cannot report on the others.
            while self.github.reruns:
                self._enqueue(self._started[self.github.reruns.pop()["id"]])
        return {job.name: job for job in self.played}

    def _needs_approval(self, started):
        jobs, context = started.workflow["jobs"].values(), self._context(started, "")
        return not started.is_approved and any("environment" in j and actions.holds(j, context) for j in jobs)

    def _play_run(self, started):
        started.run["status"] = "in_progress"
        ends = {}
        for name, job in started.workflow["jobs"].items():
            listed = self._list_job(started, name, job)
            earlier = [ends[job["needs"]]] if "needs" in job else []
            if not listed["conclusion"]:
                runs = actions.holds(job, self._context(started, ""), earlier)
                conclusion = self._play_job(started, listed, job) if runs else "skipped"
                listed |= {
                    "status": "completed",
                    "conclusion": conclusion,
                    "completed_at": self.github.tick()[1],
                }
            ends[name] = listed["conclusion"]
        conclusion = next(end for end in ("failure", "success", "skipped") if end in ends.values())
        started.run |= {"status": "completed", "conclusion": conclusion, "updated_at": self.github.tick()[1]}

    def _play_job(self, started, listed, job):
        fits = set(listed["labels"]) <= set(self.runner.labels)
        runner = self.runner if fits else self._new_runner(listed["labels"])
        listed |= {"status": "in_progress", "runner_name": runner.name}
        permissions = job.get("permissions", started.workflow.get("permissions", {}))
        if _is_from_fork(started):
            permissions = dict.fromkeys(permissions, "read")
        token = f"ghs_{secrets.token_hex(12)}"
        self.github.job_tokens[token] = permissions
        variables = {
            "GITHUB_ACTOR": started.actor,
            "GITHUB_API_URL": self.github.api_url,
            "GITHUB_EVENT_NAME": started.event,
            "GITHUB_JOB": listed["name"],
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": str(started.run["id"]),
            "GITHUB_WORKFLOW_REF": f"{REPOSITORY}/{started.run['path']}@refs/heads/main",
        }
        upload = partial(self.github.upload, started.run)
        conclusion = runner.run_job(started.workflow, job, self._context(started, token), variables, upload)
        del self.github.job_tokens[token]
        self.github.logs[listed["id"]] = runner.log
        name = f"{PurePosixPath(started.run['path']).stem}/{listed['name']}"
        self.played.append(
            Played(name.removeprefix("kernel-tracker/"), conclusion, permissions, runner, runner.log)
        )
        print(f"--- {name} on {started.event}: {conclusion}\n{runner.log}")
        return conclusion

    def _context(self, started, token):
        github = {"event_name": started.event, "event": started.payload, "repository": REPOSITORY}
        github |= {"actor": started.actor, "sha": started.run["head_sha"], "token": token}
        has_secrets = not _is_from_fork(started) and started.actor != "dependabot[bot]"
        return {"github": github, "vars": self.variables, "secrets": self.secrets if has_secrets else {}}


def _is_from_fork(started):
    return started.event == "pull_request" and started.run["head_repository"]["full_name"] != REPOSITORY
