"""A Ray driver needs a raylet on its own host. A laptop or a CI runner has none, so it gets an empty one."""

import contextlib
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tracker.errors import InfraError

_HEAD_OPTION = "--gcs-address="
_NODE_NAME = "kernel-tracker-empty-node"
_EMPTY_NODE = (
    *("--num-cpus=0", "--num-gpus=0", '--resources={"TPU": 0}', "--object-store-memory=268435456"),
    *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
)


def ensure_local_raylet(address: str, scratch: Path) -> str | None:
    """The folder of the node that was started, if any. It ends with this process, under its reaper."""
    if address == "auto" or not Path("/proc").is_dir() or _has_local_raylet(address):
        return None
    log, folder = scratch / "node.log", str(scratch)
    start = [sys.executable, "-um", "ray.scripts.scripts", "start", "--block", "--address", address]
    with log.open("wb") as output:
        node = subprocess.Popen(
            [*start, "--node-name", _NODE_NAME, "--temp-dir", folder, *_EMPTY_NODE],
            stdout=output,
            stderr=output,
        )
    while "Ray runtime started" not in log.read_text(errors="replace"):
        if node.poll() is not None:
            raise InfraError(log.read_text(errors="replace").rpartition("Error: ")[2])
        time.sleep(0.1)
    return folder


def _has_local_raylet(address: str) -> bool:
    host, _, port = address.rpartition(":")
    wanted = _addresses(host)
    for own_host, _, own_port in (head.rpartition(":") for head in _heads_of_local_raylets()):
        theirs = _addresses(own_host)
        if own_port == port and (theirs & wanted or (_is_local(theirs) and _is_local(wanted))):
            return True
    return False


def _heads_of_local_raylets() -> set[str]:
    heads = set()
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or [""]
        # Another command's empty node may leave at any moment, and would take this driver with it.
        if words[0].endswith("/raylet") and not any(_NODE_NAME in word for word in words):
            heads |= {word.removeprefix(_HEAD_OPTION) for word in words if word.startswith(_HEAD_OPTION)}
    return heads


def _addresses(host: str) -> set[str]:
    with contextlib.suppress(OSError):
        return {str(found[4][0]) for found in socket.getaddrinfo(host.strip("[]"), None)}
    return set()


def _is_local(addresses: set[str]) -> bool:
    for address in addresses:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with contextlib.suppress(OSError), socket.socket(family) as probe:
            probe.bind((address, 0))
            return True
    return False
