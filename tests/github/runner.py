"""A runner of GitHub Actions. It runs a job's scripts in a real shell, and imitates the two actions used."""

import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests import forked
from tests.github.actions import filled, holds

# Stands before the installed command, and has it run in a process that is spared the imports.
_SHIM = """#!/bin/bash
call=$(mktemp -d)
{ printf '%s\\0' "$PWD" "$@"; } > "$call/words"
env -0 > "$call/env"
echo "shim: $call"
read -r code
exit "$code"
"""


class Runner:
    def __init__(self, folder, labels, origin, tool_cache):
        self.name, self.labels, self._origin, self._tool_cache = folder.name, labels, origin, tool_cache
        self.home, self.workspace, self.temp = folder / "home", folder / "work space", folder / "temp"
        self._shim = folder / "shim" / "tracker"
        for needed in (self.home, self.workspace, self._shim.parent):
            needed.mkdir(parents=True)
        self._shim.write_text(_SHIM)
        self._shim.chmod(0o755)
        self.log = ""  # of the last job
        self.added_paths = []

    def run_job(self, workflow, job, context, variables, upload):
        """Returns its conclusion. The workspace stays as the last job left it."""
        shutil.rmtree(self.temp, ignore_errors=True)
        self.temp.mkdir()
        self.log, self.added_paths = "", []
        context = context | {"runner": {"temp": str(self.temp)}, "workspace": self.workspace}
        (self.temp / "event.json").write_text(json.dumps(context["github"]["event"]))
        for step in job["steps"]:
            if not holds(step, context):
                continue
            inputs = {name: filled(text, context) for name, text in step.get("with", {}).items()}
            action = step.get("uses", "").partition("@")[0]
            if action == "actions/checkout":
                self._check_out(inputs.get("ref") or context["github"]["sha"])
            elif action == "actions/upload-artifact":
                upload(inputs["name"], _zipped(inputs["path"].splitlines()))
            elif self._run_script(workflow, step, context, variables):
                return "failure"
        return "success"

    def _check_out(self, ref):
        commit = self._origin.git("rev-parse", ref)
        commands = [["fetch", "-q", "origin"], ["fetch", "-q", "origin", commit]]
        if not (self.workspace / ".git").exists():
            commands[:0] = [["init", "-q"], ["remote", "add", "origin", self._origin.root]]
        for command in (*commands, ["checkout", "-qf", "--detach", commit], ["clean", "-qffdx"]):
            subprocess.run(["git", *command], cwd=self.workspace, env=self._origin.env, check=True)

    def _run_script(self, workflow, step, context, variables):
        assert "${{" not in step["run"], "an event's text must not be pasted into a script"
        path_file = self.temp / "path"
        paths = [Path(sys.executable).parent, os.environ["PATH"]]
        if any(Path(added, "tracker").is_file() for added in self.added_paths):
            paths.insert(0, self._shim.parent)
        else:
            assert "\ntracker " not in f"\n{step['run']}", "no step has installed the command"
        env = self._origin.env | variables
        env |= {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(map(str, paths)),
            "RUNNER_NAME": self.name,
            "RUNNER_TEMP": str(self.temp),
            "RUNNER_TOOL_CACHE": str(self._tool_cache),
            "GITHUB_EVENT_PATH": str(self.temp / "event.json"),
            "GITHUB_PATH": str(path_file),
            "TRACKER_CACHE": str(self.home / "cache"),
        }
        for name, text in (workflow.get("env", {}) | step.get("env", {})).items():
            env[name] = filled(text, context)
        default = workflow.get("defaults", {}).get("run", {}).get("working-directory", "")
        folder = self.workspace / filled(step.get("working-directory", default), context)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["bash", "-ec", step["run"]], cwd=folder, env=env, text=True, **pipes) as shell:
            for line in shell.stdout:
                if line.startswith("shim: "):
                    print(
                        self._tracker(Path(line.removeprefix("shim: ").strip())), file=shell.stdin, flush=True
                    )
                else:
                    self.log += line
        if path_file.exists():
            self.added_paths = path_file.read_text().splitlines()
        return shell.returncode

    def _tracker(self, call):
        folder, *arguments = (call / "words").read_text().split("\0")[:-1]
        env = dict(entry.split("=", 1) for entry in (call / "env").read_text().split("\0")[:-1])
        shutil.rmtree(call)
        done = forked.run(arguments, folder, env)
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        self.log += done.stdout + done.stderr
        return done.returncode


def _zipped(paths):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for path in map(Path, paths):
            files.write(path, path.name)
    return archive.getvalue()
