"""Starts a private Ray on this machine, or joins a cluster, with Ray's outbound habits switched off."""

import contextlib
import logging
import os
import secrets
import shutil
import site
import socket
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from tracker.errors import InfraError, InputError
from tracker.scheduling.guarded import without_secrets

_CONNECT_SECONDS = 5
# Ray reads some of these as it is imported, so this module imports it late.
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://off",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # otherwise Ray swaps 127.0.0.1 for the routable address
    "RAY_memory_monitor_refresh_ms": "0",  # it would kill our actor for a benchmark's appetite
}
_OBJECT_STORE_BYTES = 256 << 20  # archives larger than this spill to disk


@contextlib.contextmanager
def connect(address: str | None) -> Iterator[Mapping[str, str]]:
    """Yields the variables that a node must set again for its benchmarks."""
    os.environ.update(_ALWAYS | ({} if address else _EMBEDDED))
    if address:
        _check_reachable(address)
    with warnings.catch_warnings(action="ignore"):
        import ray

    with contextlib.ExitStack() as cleanup:
        scratch = Path(tempfile.mkdtemp(prefix="kt-", dir=_short_temporary_folder()))
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        cleanup.callback(ray.shutdown)
        try:
            with warnings.catch_warnings(action="ignore"):
                if address:
                    ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
                else:
                    _start_embedded(scratch)
        except Exception as error:
            what = f"join the Ray cluster at {address}" if address else "start Ray"
            raise InfraError(f"Cannot {what}: {' '.join(str(error).split())[:600]}") from None
        yield {} if address else {"HOME": str(Path.home())}


def _start_embedded(scratch: Path) -> None:
    import ray

    # Ray's head asks cloud metadata addresses where it runs, unless its home has this file.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    private = {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    own = dict(os.environ)
    _set_environment(without_secrets(own) | private)
    try:
        ray.init(
            "local",
            num_cpus=1,  # Ray starts an idle worker for each; ours are forked by the harness
            resources={"TPU": 0},  # or Ray looks for some, on the network
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.CRITICAL,
            log_to_driver=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=str(scratch),
        )
    finally:
        _set_environment({name: value for name, value in os.environ.items() if name not in private} | own)


def _set_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _short_temporary_folder() -> str:
    """Ray puts sockets there, and a socket's path has room for only 107 bytes."""
    return (
        min(tempfile.gettempdir(), "/tmp", key=len)
        if len(tempfile.gettempdir()) > 20
        else tempfile.gettempdir()
    )


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdigit() or int(port) > 65535:
        raise InputError(
            f"--address takes the Ray head's HOST:PORT (usually port 6379) or 'auto', not '{address}'."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=_CONNECT_SECONDS).close()
    except OSError as error:
        raise InfraError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from None
