"""`tracker init --github`: writes the workflow, fitted to the repository."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path

from tracker.bundled import bundled_folder
from tracker.errors import InputError
from tracker.github.workflow_files import (
    ENDINGS,
    FOLDER,
    MAX_BYTES,
    REPORTED_EVENTS,
    WorkflowFile,
    as_pattern,
    parse_workflow,
)
from tracker.output.text import printable
from tracker.project.package_source import PackageSource
from tracker.project.project import Project

_log = logging.getLogger(__name__)
_MAIN_FILE, _FORKS_FILE = "kernel-tracker.yml", "kernel-tracker-forks.yml"
_FORKS_WORKFLOW = "Kernel Tracker for forks"

_NEXT_STEPS = """\
Then, on GitHub:
  1. Register a runner with the label `gpu` on the GPU machine. Its python3 must be 3.11 or newer, and have
     torch and whatever else your benchmarks import.
  2. In Settings > Actions > General, choose "Require approval for all external contributors". Without it, a
     fork can edit the workflow, and run its own code on that machine.
  3. Merge these files into the default branch, and then require the status `{status}`."""
_FORK_STEPS = """\
For forks, create the environment `fork-gpu` with required reviewers, and register single-use runners with the
label `gpu-for-forks`."""


def next_steps(project: Project, source: PackageSource, *, forks: bool) -> str:
    lines = [f"The workflow installs {printable(source.requirement)}"]
    if source.doubt:
        lines.append(f"  {source.doubt}. The variable TRACKER_PACKAGE gives pip something else to install.")
    lines.append(_NEXT_STEPS.format(status=project.config.github.status))
    if forks:
        lines.append(_FORK_STEPS)
    return "\n".join(lines)


def write_workflows(project: Project, source: PackageSource, *, forks: bool = False) -> list[str]:
    """Returns a line about each file. One that exists is never replaced."""
    repository = project.require_repository("--github")
    folder = repository.root / FOLDER
    branch = repository.trunk_branch(project.config.branch)
    heard = _yaml([as_pattern(name) for name in _workflows_to_hear(folder)])
    fitted = {
        f"workflows: [{_FORKS_WORKFLOW}, CI]": f"workflows: {heard}",
        "branches: [main]": f"branches: {_yaml([as_pattern(branch)])}",
        _package_expression("kernel-tracker"): _yaml(_package_expression(source.requirement)),
    }
    if (inside := project.root.relative_to(repository.root)).parts:
        defaults = f"defaults:\n  run:\n    working-directory: {_yaml(inside.as_posix())}"
        fitted["\njobs:\n"] = f"\n{defaults}\n\njobs:\n"
    names = [_MAIN_FILE, _FORKS_FILE] if forks else [_MAIN_FILE]
    said = []
    for name in names:
        text = (bundled_folder("workflows") / name).read_text(encoding="utf-8")
        for old, new in fitted.items():
            text = text.replace(old, new)
        said.append(_write_new(folder / name, text.encode()))
    return said


def _workflows_to_hear(folder: Path) -> list[str]:
    """The forks' is listed even before it exists, so that adding it later takes no edit."""
    names = [_FORKS_WORKFLOW]
    for file in _workflows_in(folder):
        if file.events & set(REPORTED_EVENTS) and not file.runs_bot and file.name not in names:
            names.append(file.name)
    return names


def _package_expression(requirement: str) -> str:
    quoted = requirement.replace("'", "''")
    return "${{ vars.TRACKER_PACKAGE || '" + quoted + "' }}"


def _write_new(path: Path, data: bytes) -> str:
    try:
        if present := next((file for file in map(path.with_suffix, ENDINGS) if file.exists()), None):
            advice = " It differs from today's: to get that, delete it and run this again."
            return f"Kept {present}.{advice * (present.read_bytes() != data)}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return f"Wrote {path}"


def _workflows_in(folder: Path) -> Iterator[WorkflowFile]:
    for path in sorted(path for path in folder.glob("*") if path.suffix in ENDINGS):
        try:
            with path.open("rb") as file:
                yield parse_workflow(f"{FOLDER}/{path.name}", file.read(MAX_BYTES + 1))
        except (OSError, ValueError) as error:
            _log.warning(
                "%s", printable(f"The report will not wait for {path}, which cannot be read: {error}")
            )


def _yaml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
