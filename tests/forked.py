"""Runs the real command in a process of its own, forked from one that has done the slow imports."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_SECONDS = 580
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.fork_parent"])


def _main(arguments, folder, env, streams):
    from tracker.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    if env.get("TEST_WITHOUT_RAY"):
        from tests.cluster.fake_cluster import this_machine
        from tracker.cluster.ray import early_start
        from tracker.measure import session

        session.open_cluster = this_machine
        early_start.started_early = lambda with_ray: contextlib.nullcontext()
    if env.get("TEST_LARGE_MACHINE"):  # on which a node starts processes ahead
        from tracker.node import worker_pool

        worker_pool._usable_cores = lambda: 16
        worker_pool._available_host_memory = lambda: 128 << 30
    sys.argv = ["tracker", *arguments]
    main()


def run(arguments, folder, env, stdout=None, stderr=None):
    """A stream that is given a file of its own is not read back."""
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(scratch, "out"), Path(scratch, "err")
        streams = stdout or kept[0], stderr or kept[1]
        process = _CONTEXT.Process(
            target=_main, args=(list(map(str, arguments)), folder, env, streams), daemon=True
        )
        process.start()
        process.join(MOST_SECONDS)
        process.kill()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *(path.read_text() if path.exists() else "" for path in kept)
        )
