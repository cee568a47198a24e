"""Starts the fork server in the subject's interpreter, where Kernel Tracker may not be installed.

Usage: python bootstrap.py CONTROL_FD [FOLDER_TO_IMPORT_FROM...]
       python bootstrap.py worker CONNECTION_FD [FOLDER_TO_IMPORT_FROM...]
       python bootstrap.py debug REQUEST
"""

import importlib.util
import sys
from pathlib import Path


def _load_own_package() -> None:
    """By path: putting our site-packages on sys.path would hide the subject's torch behind ours."""
    spec = importlib.util.spec_from_file_location("tracker", Path(__file__).parents[2] / "__init__.py")
    assert spec and spec.loader
    sys.modules["tracker"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (this is not the interpreter that installed us)
        sys.exit(f"{sys.executable} is Python {sys.version.split()[0]}; benchmarks need 3.11 or newer")
    own_folder = str(Path(__file__).resolve().parent)
    sys.path[:] = [folder for folder in sys.path if folder != own_folder]
    _load_own_package()
    if sys.argv[1] == "debug":
        if not importlib.util.find_spec("torch"):
            print(f"Error: torch is not installed for {sys.executable}.", file=sys.stderr)
            sys.exit(2)
        from tracker.harness.process.channel import decode
        from tracker.harness.process.debug import debug

        debug(decode(sys.argv[2]))
    is_worker = sys.argv[1] == "worker"
    if is_worker:
        del sys.argv[1]
    sys.path[:0] = sys.argv[2:]

    from tracker.harness.process.fork_server import serve, work

    if is_worker:
        work(int(sys.argv[1]))
    serve(int(sys.argv[1]))
