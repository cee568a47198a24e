"""Starts the fork server in the subject's interpreter, where Kernel Tracker may not be installed.

Usage: python launch.py CONTROL_FD [FOLDER_TO_IMPORT_FROM...]
"""

import importlib.util
import sys
from pathlib import Path


def _load_own_package() -> None:
    """By path: putting our site-packages on sys.path would hide the subject's torch behind ours."""
    spec = importlib.util.spec_from_file_location("tracker", Path(__file__).parent.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules["tracker"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this is not the interpreter that installed us)
        sys.exit(f"{sys.executable} is Python {sys.version.split()[0]}; benchmarks need 3.11 or newer")
    own_folder = str(Path(__file__).resolve().parent)
    sys.path[:] = sys.argv[2:] + [folder for folder in sys.path if folder != own_folder]
    _load_own_package()

    from tracker.harness.fork_server import serve

    serve(int(sys.argv[1]))
