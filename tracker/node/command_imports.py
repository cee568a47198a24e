"""Proves that a command's Python processes ran their checkout's code, as a worker does for itself."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

from tracker.harness.process.import_check import ForeignImportError, ImportCheck
from tracker.node.checkouts import Checkout


def watching_variables(checkout: Checkout, notes: Path) -> dict[str, str]:
    """With these, each process leaves a file in the folder `notes`."""
    hook = str(Path(__file__).with_name("command_site"))
    path = os.pathsep.join(filter(None, [hook, checkout.variables["PYTHONPATH"]]))
    return {"PYTHONPATH": path, "TRACKER_IMPORTS": str(notes)}


def foreign_import(checkout: Checkout, notes: Path) -> str:
    """Empty if there was none."""
    for text in {note.read_text() for note in notes.iterdir()}:
        try:
            files = json.loads(text)
        except ValueError:  # it was killed as it wrote
            continue
        files.pop("sitecustomize", None)
        modules = {name: SimpleNamespace(__file__=file) for name, file in files.items()}
        check = ImportCheck(str(checkout.tree), checkout.import_folders, checkout.spec.working_tree, modules)
        try:
            check.verify()
        except ForeignImportError as error:
            return str(error)
    return ""
