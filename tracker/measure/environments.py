"""Checks an interpreter and variables that the user chose, before anything is measured with them."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from tracker.config import FILE_NAME
from tracker.errors import InputError
from tracker.gpus.this_host import torch_advice
from tracker.harness.timing.timer_choice import chosen_timer
from tracker.node.checkouts import OWN_CACHES, import_folders_of, python_of
from tracker.node.spawn import without_secrets
from tracker.project.revision import Revision

_PROBE = "import importlib.util as u; print('torch:', bool(u.find_spec('torch')))"
_PROBE_SECONDS = 120


def check_variables(variables: Mapping[str, str], origin: str) -> None:
    """No value is quoted, since it may be a secret."""
    for name, value in variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise InputError(f"{origin}: {name!r:.40} is not a variable's name.")
        if "\0" in value:
            raise InputError(f"{origin}: the value of {name} has a NUL character.")
        if name.endswith("_VISIBLE_DEVICES"):
            raise InputError(f"{origin}: Ray chooses the device. Set {name} for the whole command or node.")
        if name in OWN_CACHES:
            raise InputError(f"{origin}: Kernel Tracker sets {name} itself. TRACKER_CACHE moves its caches.")
    chosen_timer(variables)


def find_interpreter(revision: Revision, target: str) -> str | None:
    """On this machine."""
    return shutil.which(python_of(revision.checkout_spec_in_place(target), revision.root / revision.folder))


def check_interpreter(revision: Revision, target: str) -> None:
    """For a run on this machine. What a build or another commit's files may bring is left to the node."""
    spec, root = revision.checkout_spec_in_place(target), revision.root / revision.folder
    check_variables(dict(spec.environment.variables), f"{FILE_NAME}: targets.{target}.env")
    if not spec.environment.python and importlib.util.find_spec("torch"):
        return
    named = spec.environment.python or sys.executable
    if not (python := find_interpreter(revision, target)):
        if not named.startswith(("/", "~")) and (spec.build or _has_file(revision, named)):
            return
        place = python_of(spec, root)
        why = "it is a folder. Name its bin/python" if Path(place).is_dir() else "there is no such program"
        raise InputError(f"Cannot run the interpreter {named}: {why}.")
    brings_torch = any(Path(folder, "torch").is_dir() for folder in import_folders_of(spec, root))
    if spec.build or brings_torch or not spec.needs_torch:
        return
    variables = without_secrets(os.environ | dict(spec.environment.variables))
    try:
        probe = subprocess.run(
            [python, "-c", _PROBE],
            env=variables,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        why = str(error.strerror) if isinstance(error, OSError) else "it does not answer"
        raise InputError(f"Cannot run the interpreter {named}: {why}.") from None
    if b"torch: False" in probe.stdout:
        raise InputError(f"torch is not installed for {named}. {torch_advice()}.")
    if b"torch: True" not in probe.stdout:
        raise InputError(f"{named} is not a working Python 3: it exits with code {probe.returncode}.")


def _has_file(revision: Revision, path: str) -> bool:
    wanted = os.path.normpath(revision.folder + path)
    return any(entry[0] == wanted for entry in revision.entries())
