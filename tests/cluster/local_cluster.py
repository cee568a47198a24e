"""A real Ray cluster on loopback. Each node has its own processes, environment and cache."""

import contextlib
import json
import os
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.ports import free_port

H100 = {"ray.io/accelerator-type": "H100"}
MI300X = {"ray.io/accelerator-type": "AMD-Instinct-MI300X-OAM"}


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


class LocalNode:
    def __init__(self, cluster, name, command, env):
        self.name, self.cache = name, cluster.folder / name
        self._mark = f"{cluster.folder}/{name}"
        self._log = cluster.folder / f"{name}.log"
        # Ray's head asks cloud metadata addresses where it runs, unless its home has the bootstrap file.
        own = {"HOME": str(cluster.folder), "PYTHONUSERBASE": site.getuserbase(), "PYTHONUNBUFFERED": "1"}
        own |= {"TRACKER_CACHE": str(self.cache), "TEST_NODE": name, "TEST_NODE_MARK": self._mark}
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                env=os.environ | cluster.env | own | env,
                cwd=cluster.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def ready(self):
        def started():
            assert self._process.poll() is None, self._log.read_text()
            return "Ray runtime started" in self._log.read_text()

        wait_for(started, f"the node {self.name}")
        return self

    def processes(self, word=""):
        """This node's, orphans included, whose command line has the word. They inherit its mark."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("TEST_NODE_MARK") == self._mark and word in " ".join(
                    process.cmdline()
                ):
                    found.append(process)
        return found

    def kill(self, word=""):
        victims = self.processes(word)
        for ending in (psutil.Process.suspend, psutil.Process.kill):  # so that none sees another die
            for process in victims:
                with contextlib.suppress(psutil.Error):
                    ending(process)
        return len(victims)

    def stop(self):
        wait_for(lambda: not self.kill(), f"the end of the node {self.name}")
        self._process.wait()


class LocalCluster(contextlib.AbstractContextManager):
    """A driver needs `env`. With no `gpus` or `cpus`, the head serves no target."""

    def __init__(self, *, cpus=0, gpus=0, env=None):
        self.folder = Path(tempfile.mkdtemp(prefix="kt-", dir="/tmp"))  # a socket's path must be short
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self.env = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled://off",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "SPT_NOENV": "1",  # or a worker's new title overwrites its environment, and its mark
            "RAY_worker_niceness": "0",
            "RAY_TMPDIR": str(self.folder),
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }
        command = [
            sys.executable,
            "-m",
            "ray.scripts.scripts",
            "start",
            "--block",
            "--head",
            f"--port={port}",
        ]
        command += ["--node-ip-address=127.0.0.1", "--min-worker-port=0", "--max-worker-port=0"]
        command += ["--object-store-memory=100000000", "--dashboard-agent-listen-port=0"]
        command += ["--include-dashboard=false", "--disable-usage-stats", '--resources={"TPU": 0}']
        command += ["--include-log-monitor=false"]
        self.head = LocalNode(self, "head", [*command, f"--num-cpus={cpus}", f"--num-gpus={gpus}"], env or {})
        self.nodes = [self.head]
        try:
            self.head.ready()
        except BaseException:
            self.__exit__()
            raise

    def add(self, name, labels, *, gpus=0, env=None):
        """Call `ready` on the result. Several nodes may be starting at once."""
        settings = {"gcs_address": self.address, "labels": labels, "num_cpus": 1, "num_gpus": gpus}
        # Left to themselves, nodes that start together pick the same names.
        settings |= {
            f"{part}_socket_name": f"{self.folder}/{name}.{part}" for part in ("raylet", "plasma_store")
        }
        command = [sys.executable, Path(__file__).with_name("worker_node.py"), json.dumps(settings)]
        self.nodes.append(LocalNode(self, name, command, env or {}))
        return self.nodes[-1]

    def __exit__(self, *_):
        for node in reversed(self.nodes):
            node.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
