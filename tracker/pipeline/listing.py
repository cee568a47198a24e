"""Which cases a run would plan, worked out on this machine."""

import contextlib
import importlib.util
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tracker.config import FILE_NAME
from tracker.errors import InfraError, InputError, suggestion
from tracker.history.project import Project
from tracker.patterns import matches
from tracker.pipeline.sources import Source, working_tree
from tracker.scheduling.device import Device
from tracker.scheduling.jobs import Case, Listing
from tracker.scheduling.processes import StartError
from tracker.targets import KNOWN_TARGETS, known_family, name_of_device


def planned_cases(
    project: Project, targets: Sequence[str] | None, patterns: Sequence[str] | None, *, quick: bool
) -> list[tuple[str, Case]]:
    """The working tree's cases, with their targets."""
    source = working_tree(project)
    names = check_targets(project, targets) if targets else list(project.config.targets) or [local_target()]
    try:
        listings = _list_here(source, names)
    except StartError as error:
        raise InputError(f"Cannot import the suites: {error}.") from None
    for listing in listings:
        if complaints := listing.mistakes + [p.message for p in listing.problems if p.outcome.is_failure]:
            raise InputError("\n".join(dict.fromkeys(complaints)))
    pairs = zip(names, listings, strict=True)
    planned = [
        (name, case) for name, listing in pairs for case in choose(listing.cases, patterns, quick=quick)
    ]
    if not planned:
        raise nothing_to_run(source, [case for listing in listings for case in listing.cases], patterns)
    return planned


def choose(cases: Sequence[Case], patterns: Sequence[str] | None, *, quick: bool) -> list[Case]:
    return [case for case in cases if matches(case.name, patterns) and (case.quick or not quick)]


def nothing_to_run(source: Source, cases: Sequence[Case], patterns: Sequence[str] | None) -> InputError:
    if not cases:
        suites = ", ".join(source.config.suites or ["the bundled suites"])
        return InputError(f"There is no @benchmark with cases in {suites}. Check `suites` in {FILE_NAME}.")
    if choose(cases, patterns, quick=False):
        return InputError("None of the chosen cases is in the quick set.")
    assert patterns
    hint = suggestion(patterns[0].partition("[")[0], {case.name.partition("[")[0] for case in cases})
    return InputError(
        f"No case matches -k {' or '.join(map(repr, patterns))}. {hint} `tracker list` shows them all."
    )


def check_targets(project: Project, asked: Sequence[str]) -> list[str]:
    names = [name if name in project.config.targets else name.lower() for name in asked]
    for name in names:
        if not known_family(name) and name not in project.config.targets and name != local_target():
            hint = suggestion(name, [*KNOWN_TARGETS, *project.config.targets])
            raise InputError(
                f"Unknown target '{name}'. {hint} Declare others as [targets.NAME] in {FILE_NAME}."
            )
    return list(dict.fromkeys(names))


def local_target() -> str:
    """By the vendors' own tools, which answer without starting torch."""
    for command, pattern in (
        (["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], r"(.+)"),
        (["rocminfo"], r"Marketing Name:\s+(AMD (?:Instinct|Radeon).*)"),
    ):
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            answer = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
            if found := re.search(pattern, answer):
                return name_of_device(found[1])
    return "cpu"


def require_local_torch(project: Project) -> None:
    """Spares a run that could only fail. A subject may bring its own torch, which only a node can check."""
    config = project.config
    brings_torch = any((project.root / folder / "torch").is_dir() for folder in config.pythonpath)
    if not (config.python or config.build or brings_torch or importlib.util.find_spec("torch")):
        raise InputError(
            f"torch is not installed for {sys.executable}. Install it, or Kernel Tracker with its `kernels` "
            f"extra, or name another interpreter as `python` in {FILE_NAME}."
        )


def local_torch_commit() -> str:
    """Read from torch's files, since only the harness imports it."""
    spec = importlib.util.find_spec("torch")
    with contextlib.suppress(OSError):
        text = Path(spec.origin).with_name("version.py").read_text() if spec and spec.origin else ""
        if found := re.search(r"git_version\b.*['\"](\w+)['\"]", text):
            return found[1]
    return "unknown"


def list_without_device(project: Project, source: Source, target: str) -> Listing:
    """So that a target with no node still has cases to be missing."""
    if not source.config.build:
        with contextlib.suppress(InfraError):
            listing = _list_here(source, [target])[0]
            if not listing.problems or listing.mistakes:  # a suite may import only beside its GPU
                return listing
    return Listing(last_planned(project, target) or [Case("(all cases)", "")])


def last_planned(project: Project, target: str) -> list[Case]:
    plans = [plan for plan in project.store.plans(targets=[target]) if plan.complete]
    return [Case(*pair) for pair in zip(plans[-1].cases, plans[-1].suites, strict=True)] if plans else []


def _list_here(source: Source, targets: Sequence[str]) -> list[Listing]:
    code = source.code(same_machine=True)
    try:
        with contextlib.closing(Device(gpu=None)) as device:
            if not device.has(code) and (failure := device.install(code, source.archive())):
                return [Listing(problems=[failure]) for _ in targets]
            return [device.list_cases(code, target) for target in targets]
    except OSError as error:
        raise InfraError(
            f"Cannot use {error.filename}: {error.strerror}. TRACKER_CACHE moves the cache."
        ) from None
