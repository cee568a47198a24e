"""Works out what `tracker debug` is to run, and with which interpreter."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from tracker.errors import InputError
from tracker.harness.process.debug_start import start_again
from tracker.harness.process.messages import CaseFile, DebugRequest, WorkerSettings
from tracker.machine.cache_folder import cache_folder
from tracker.measure.listing import check_settings, check_targets, local_target, require_local_torch
from tracker.names.case_names import benchmark_of
from tracker.node.case_files import find_case_files, with_the_args_of
from tracker.node.checkouts import import_folders_of, python_of
from tracker.project.project import Project
from tracker.project.revision import working_tree
from tracker.targets import target_named


def debug_case(project: Project, case: str, seed: int | None, target: str | None) -> NoReturn:
    """In the working tree as it stands: nothing is built."""
    [target] = check_targets(project, [target]) if target else [local_target()]
    revision, root = working_tree(project), project.root
    check_settings(revision)
    require_local_torch(project)
    spec = revision.checkout_spec_in_place(target)
    files = _likely_files(
        [replace(file, target=target) for file in find_case_files(spec, root).values()], case
    )
    if not files:
        commands = "".join(f"\n  {command.run}" for command in project.config.commands.values())
        hint = (
            f"A command's case is run by the command itself:{commands}"
            if commands
            else "`tracker list` shows them all."
        )
        raise InputError(f"There is no case '{case}' in a suite or script. {hint}")
    variables = dict(spec.environment.variables)
    if files[0].script:
        variables |= files[0].script.env
    os.environ.update(variables)  # before torch is imported
    settings = WorkerSettings(
        checkout=str(root),
        import_folders=import_folders_of(spec, root),
        tree=spec.working_tree,
        working_tree=spec.working_tree,
        variables={},
        cache=str(cache_folder()),
        log=None,
        scratch="",
        gpu=target_named(target).is_gpu,
    )
    request, python = DebugRequest(settings, files, case, seed), python_of(spec, root)
    if python != sys.executable or variables:  # some are read only as Python starts
        start_again(python, request)
    from tracker.harness.process.debug import debug

    debug(request)


def _likely_files(files: list[CaseFile], case: str) -> list[CaseFile]:
    """The script whose name begins the case's; else the suites, likeliest first."""
    benchmark = benchmark_of(case).partition("*")[0].removesuffix(".")
    scripts = [file for file in files if file.script and f"{benchmark}.".startswith(f"{file.script.name}.")]
    scripts = [file for file in scripts if file.script and f"script={file.script.table}" in case] or scripts
    scripts = with_the_args_of(case, scripts)
    scripts = scripts or [file for file in files if file.script and file.name == case]
    if scripts:
        return [max(scripts, key=lambda file: len(file.suite))]
    suites = [file for file in files if not file.script]
    return sorted(suites, key=lambda file: os.fsencode(benchmark) not in Path(file.path).read_bytes())
