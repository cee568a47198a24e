"""Runs at the start of each Python process of a command, and writes down at its exit what it imported.

The interpreter may be an old one, and may not have Kernel Tracker. See command_imports.py.
"""

import atexit
import importlib
import os
import sys

_FOLDER = os.environ.get("TRACKER_IMPORTS", "")


def _write_imports() -> None:
    import contextlib
    import json
    import tempfile

    files = {}
    for name, module in list(sys.modules.items()):
        with contextlib.suppress(Exception):  # a lazy module may raise anything
            file = vars(module).get("__file__")
            if isinstance(file, str):
                files[name] = file
    with contextlib.suppress(OSError), tempfile.NamedTemporaryFile("w", dir=_FOLDER, delete=False) as note:
        json.dump(files, note)


def _give_way() -> None:
    """To the environment's own sitecustomize, which this one hides."""
    sys.path[:] = [folder for folder in sys.path if not __file__.startswith(folder + "/sitecustomize")]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    if _FOLDER:
        atexit.register(_write_imports)
    _give_way()
