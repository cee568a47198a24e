"""Starts Streamlit in this process, with everything that reaches outside switched off."""

import errno
import importlib
import io
import logging
import os
import shutil
import socket
import sys
import tempfile
import threading
import time
import webbrowser
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tracker.config import Config
from tracker.errors import InfraError, InputError
from tracker.machine.hosts import is_loopback
from tracker.project.project import Project
from tracker.store import Store
from tracker_dashboard.access import LOOPBACK_NAMES, Access
from tracker_dashboard.data import DashboardData
from tracker_dashboard.flaky_data import prefetch_flakiness
from tracker_dashboard.palette import THEME

_log = logging.getLogger("tracker.dashboard")
_FOLDER = Path(__file__).resolve().parent.parent
_USUAL_PORTS = range(8501, 8601)

# Given as flags, so that no config.toml or environment variable turns them back on.
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "server.headless": True,  # also stops Streamlit from writing to the home folder
    "server.showEmailPrompt": False,
    "server.enableCORS": True,
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "server.fileWatcherType": "none",
    "server.maxUploadSize": 1,
    "global.developmentMode": False,
    "logger.hideWelcomeMessage": True,
    "logger.level": "warning",
    "client.toolbarMode": "viewer",
    "client.showErrorDetails": "type",
    "client.showErrorLinks": False,
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,  # a full collection after each page is slow beside a large history
}


def serve_project(
    project: Project, host: str, port: int | None, *, triage: bool | None, user_header: str | None
) -> None:
    port = _free_port(host, port)
    _serve(DashboardData(project, Access(host, triage, user_header)), host, port)


def serve_demo(host: str, port: int | None) -> None:
    recording = _FOLDER / "recording"
    if not any(recording.glob("attempts/*.parquet")):
        raise InfraError(f"This installation lacks the demo's recording, which belongs in {recording}.")
    port = _free_port(host, port)
    with tempfile.TemporaryDirectory(prefix="tracker-demo-") as folder:
        store = Path(folder, "store")
        # File by file, because an installed package's folders may be read-only.
        for path in recording.glob("*/*.parquet"):
            (store / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, store / path.parent.name / path.name)
        os.environ["TRACKER_CACHE"] = str(Path(folder, "cache"))
        project = Project(Path(folder), Config(baselines=["provider=torch"]), None, Store(str(store)))
        _serve(DashboardData(project, Access(host), is_demo=True), host, port)


def _serve(data: DashboardData, host: str, port: int) -> None:
    from streamlit import net_util
    from streamlit.web import bootstrap

    # For a WebSocket from a foreign origin, Streamlit asks the internet for this machine's addresses.
    for look_up in ("get_external_ip", "get_internal_ip"):
        setattr(net_util, look_up, lambda: None)

    public = urlsplit(data.project.config.dashboard_url or "")
    base = public.path.strip("/")
    options: dict[str, Any] = _OPTIONS | THEME
    options |= {"server.address": host, "server.port": port, "server.baseUrlPath": base}
    if is_loopback(host):  # or any web page could reach us, through a name that resolves to loopback
        options["server.allowedHosts"] = [*LOOPBACK_NAMES, host, *filter(None, [public.hostname])]
    if public.hostname:
        options["server.corsAllowedOrigins"] = [f"{public.scheme}://{public.netloc}"]
    bootstrap.load_config_options(options)
    DashboardData.current = data
    for module in ("tracker_dashboard.shell", "pandas"):  # now, and not during the first visit
        importlib.import_module(module)
    prefetch_flakiness(data)
    if not is_loopback(host):
        rights = "read and triage" if data.access.triage else "read"
        _log.warning("There is no login: anyone who can reach this port can %s.", rights)
    threading.Thread(target=_announce, args=(host, port, base), daemon=True).start()
    bootstrap.run(str(_FOLDER / "app.py"), False, [], options)


def _free_port(host: str, asked: int | None) -> int:
    for port in [asked] if asked else _USUAL_PORTS:
        try:
            socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            ).close()
            return port
        except (OSError, TypeError) as error:
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
                raise InputError(f"Cannot listen on '{host}', port {port}: {reason}.") from None
    raise InputError(f"Port {port} is in use. Choose another with --port.")


def _announce(host: str, port: int, base: str) -> None:
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    while True:
        try:
            socket.create_connection((host, port), timeout=1).close()
            break
        except OSError:
            time.sleep(0.05)
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}/{base}{'/' if base else ''}"
    # Streamlit prints as it stops, and never stops if the reader of our output has gone.
    results, sys.stdout = sys.stdout, io.StringIO()
    print(address, file=results, flush=True)
    _log.info("The dashboard is running. Ctrl-C stops it.")
    # Without a screen, a text browser would take over the terminal.
    has_screen = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if has_screen and results.isatty():
        webbrowser.open(address)
