"""Starts a fork server's process."""

import socket
import sys
from pathlib import Path
from typing import NamedTuple

from tracker import harness
from tracker.node.spawn import ReapedProcess

EARLY_SERVER = "TRACKER_EARLY_SERVER"  # the variable that names its socket
BOOTSTRAP = str(Path(harness.__file__).parent / "process/bootstrap.py")


class ServerSpec(NamedTuple):
    python: str = sys.executable
    variables: tuple[tuple[str, str], ...] = ()  # set before torch is imported, since it reads many then
    import_folders: tuple[str, ...] = ()


def start_early_server(address: Path) -> ReapedProcess:
    """Imports torch while an embedded Ray starts, which takes as long. The first device takes it over."""
    listener = socket.create_server(str(address), family=socket.AF_UNIX)
    return start_server(ServerSpec(), listener, address.with_suffix(".log"), None)


def start_server(spec: ServerSpec, control: socket.socket, log: Path, lock: int | None) -> ReapedProcess:
    with control:
        return ReapedProcess(
            [spec.python, BOOTSTRAP, str(control.fileno()), *spec.import_folders],
            folder=log.parent,
            log=log,
            variables=dict(spec.variables) | {"PYTHONUNBUFFERED": "1"},
            descriptors=[control.fileno(), *([] if lock is None else [lock])],
        )
