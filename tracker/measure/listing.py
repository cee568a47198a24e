"""Which cases a run would plan, worked out on this machine."""

import contextlib
import functools
import importlib.util
import logging
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from tracker.cluster.command_runs import CommandRuns
from tracker.cluster.nodes import UNCOUNTED_AMD
from tracker.config import FILE_NAME
from tracker.errors import InfraError, InputError, suggestion
from tracker.gpus.this_host import denied_access, describe_gpu, first_gpu, torch_advice, why_no_gpu
from tracker.importers.options import options_of
from tracker.measure.command_output import read_output
from tracker.measure.earlier_plans import cases_of, earlier_plans
from tracker.measure.environments import check_variables, find_interpreter
from tracker.model.placeholders import ALL_CASES
from tracker.model.work import (
    Case,
    FirstLook,
    FirstPassRequest,
    Listing,
    NodeEvent,
    Progress,
    ScriptListing,
    ScriptPassed,
)
from tracker.names.case_names import benchmark_of
from tracker.names.patterns import matches
from tracker.node.case_files import check_script_files
from tracker.node.device import Device
from tracker.node.fork_servers import StartError
from tracker.output.progress import RunProgress
from tracker.project.project import Project
from tracker.project.revision import Revision, working_tree
from tracker.targets import KNOWN_TARGETS, canonical_target, device_serves, known_family, name_of_device

_log = logging.getLogger(__name__)


def planned_cases(
    project: Project, targets: Sequence[str] | None, patterns: Sequence[str] | None, *, quick: bool
) -> tuple[list[tuple[str, Case]], InputError | None]:
    """The working tree's cases, with their targets, and the error of the files that could not be listed."""
    revision = working_tree(project)
    revision.patterns = patterns or ()
    check_settings(revision)
    names = check_targets(project, targets) if targets else list(project.config.targets) or [local_target()]
    try:
        with contextlib.closing(RunProgress("starting torch")) as progress:
            listings = _list_here(revision, names, functools.partial(_show, progress))
    except StartError as error:
        raise InputError(f"Cannot import the suites: {error}.") from None
    pairs = list(zip(names, listings, strict=True))
    planned = [
        (name, case) for name, listing in pairs for case in choose(listing.cases, patterns, quick=quick)
    ]
    for name, listing in pairs:
        if listing.complaints:
            return planned, InputError(revision.masking_secrets("\n".join(listing.complaints), name))
    if not planned:
        raise nothing_to_run(revision, [case for listing in listings for case in listing.cases], patterns)
    return planned, None


def _show(progress: RunProgress, event: NodeEvent) -> None:
    if isinstance(event, Progress):
        progress.status = event.text


def check_settings(revision: Revision) -> None:
    """Finds mistakes in tracker.toml before anything runs. A commit may well lack today's scripts."""
    for name, command in revision.config.commands.items():
        try:
            options_of(command.format, command.unit, command.better)
        except InputError as error:
            raise InputError(f"[commands.{name}]: {error}") from None
    for name, target in revision.config.targets.items():
        check_variables(target.env, f"{FILE_NAME}: targets.{name}.env")
    for name, table in revision.config.scripts.items():
        check_variables(table.env, f"{FILE_NAME}: scripts.{name}.env")
    if revision.is_working_tree and revision.config.scripts:
        check_script_files(revision.checkout_spec_in_place("").scripts, revision.root / revision.folder)


def choose(cases: Sequence[Case], patterns: Sequence[str] | None, *, quick: bool) -> list[Case]:
    return [case for case in cases if matches(case.name, patterns) and (case.quick or not quick)]


def nothing_to_run(revision: Revision, cases: Sequence[Case], patterns: Sequence[str] | None) -> InputError:
    if not cases and revision.config.scripts:
        return InputError(
            f"Every script was skipped, or has no case. Check `files` and `args` in {FILE_NAME}."
        )
    if not cases and revision.config.suites == []:
        return InputError(f"{FILE_NAME} names no script and no suite.")
    if not cases:
        suites = ", ".join(revision.config.suites or ["the bundled suites"])
        return InputError(f"There is no @benchmark with cases in {suites}. Check `suites` in {FILE_NAME}.")
    if choose(cases, patterns, quick=False):
        return InputError("None of the chosen cases is in the quick set.")
    assert patterns
    hint = suggestion(benchmark_of(patterns[0]), {benchmark_of(case.name) for case in cases})
    return InputError(
        f"No case matches -k {' or '.join(map(repr, patterns))}. {hint} `tracker list` shows them all."
    )


def check_targets(project: Project, asked: Sequence[str]) -> list[str]:
    names = [
        name if name in project.config.targets else name.lower() for name in map(canonical_target, asked)
    ]
    for name in names:
        if not (known_family(name) or name in project.config.targets or device_serves(local_target(), name)):
            hint = suggestion(name, [*KNOWN_TARGETS, *project.config.targets])
            raise InputError(
                f"Unknown target '{name}'. {hint} Declare others as [targets.NAME] in {FILE_NAME}."
            )
    return list(dict.fromkeys(names))


def local_target() -> str:
    """By the drivers, which answer without starting torch."""
    gpu = describe_gpu()
    return name_of_device(gpu["device"]) if gpu else "cpu"


def fall_back_to_cpu(*, embedded: bool) -> str:
    """For a command that names no target, where Ray has no GPU. One that goes unused is never passed over."""
    if not embedded:
        _log.warning("No node of the cluster has a GPU, so the target is cpu. %s.", UNCOUNTED_AMD)
    elif denied := denied_access():
        raise InfraError(f"Cannot use the GPU: {denied}. To measure on the CPU, pass --target cpu.")
    elif why := why_no_gpu():
        _log.warning("The target is cpu, because %s.", why)
    return "cpu"


def require_local_torch(project: Project) -> None:
    """Spares a run that could only fail. A subject may bring its own torch, which only a node can check."""
    config = project.config
    brings_torch = any((project.root / folder / "torch").is_dir() for folder in config.pythonpath)
    has_only_commands = config.commands and not (config.suites or config.scripts)
    if not (
        has_only_commands
        or config.python
        or any(target.python for target in config.targets.values())
        or config.build
        or brings_torch
        or importlib.util.find_spec("torch")
    ):
        raise InputError(
            f"torch is not installed for {sys.executable}. {torch_advice()}. "
            f"Or name another interpreter as `python` in {FILE_NAME}."
        )


def local_torch_commit() -> str:
    """Read from torch's files, since only the harness imports it."""
    spec = importlib.util.find_spec("torch")
    with contextlib.suppress(OSError):
        text = Path(spec.origin).with_name("version.py").read_text() if spec and spec.origin else ""
        if found := re.search(r"git_version\b.*['\"](\w+)['\"]", text):
            return found[1]
    return "unknown"


def list_without_device(project: Project, revision: Revision, target: str) -> Listing:
    """So that a target with no node still has cases to be missing."""
    if not (revision.config.build or revision.config.scripts or revision.config.commands):
        with contextlib.suppress(InfraError):
            listing = _list_here(revision, [target])[0]
            if not listing.problems or listing.mistakes:  # a suite may import only beside its GPU
                return listing
    complete = (cases_of(plan) for plan in earlier_plans(project.store, target) if plan.complete)
    return Listing(next(complete, []) or [Case(ALL_CASES, "")])


def _as_runs_here(revision: Revision, target: str) -> Revision:
    """A target's own interpreter may be on its nodes only. The project's then lists its cases."""
    config, of_target = revision.config, revision.config.targets.get(target)
    if not (of_target and of_target.python) or config.build or find_interpreter(revision, target):
        return revision
    return replace(revision, config=replace(config, targets={target: replace(of_target, python=None)}))


def _gpu_to_list_on(revision: Revision, targets: Sequence[str]) -> str | None:
    """Scripts and commands use the GPU as they are listed, and would disturb a run that has it."""
    if not (revision.config.scripts or revision.config.commands) or (here := local_target()) == "cpu":
        return None
    return first_gpu() if any(device_serves(here, target) for target in targets) else None


def _list_here(
    revision: Revision, targets: Sequence[str], emit: Callable[[NodeEvent], None] = lambda _: None
) -> list[Listing]:
    gpu = _gpu_to_list_on(revision, targets)
    passed: dict[str, ScriptListing] = {}

    def on_event(event: NodeEvent) -> None:
        if isinstance(event, ScriptPassed):
            passed[event.file] = event.listing
        emit(event)

    try:
        with contextlib.closing(Device(gpu=gpu, emit=on_event)) as device:
            listings = []
            for target in targets:
                spec = _as_runs_here(revision, target).checkout_spec(target, same_machine=True)
                if not device.has(spec) and (failure := device.install(spec, revision.archive())):
                    return [Listing(problems=[failure]) for _ in targets]
                if gpu:
                    device.describe(spec)  # takes the GPU's lock, and learns how much memory there is
                [listing] = device.list_cases([spec], target)
                scripts = {script.file: [spec] for script in listing.unlisted}
                if scripts:
                    device.pass_scripts(FirstPassRequest(scripts, target, FirstLook.NONE))
                listings.append(listing.with_scripts(passed))
                runs = CommandRuns(lambda call: call.run(device), read_output)
                runs.add_cases(listings[-1], revision, spec)
            return listings
    except OSError as error:
        raise InfraError(
            f"Cannot use {error.filename}: {error.strerror}. TRACKER_CACHE moves the cache."
        ) from None
