"""Runs the real command in a process of its own, forked from one that has done the slow imports."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_SECONDS = 580
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [__name__, "tracker.cli", "tracker.bot.review", "tracker.pipeline.nightly.rounds", "pandas"]
)


def _main(arguments, folder, env, streams):
    from tracker.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["tracker", *arguments]
    main()


def run(arguments, folder, env):
    with tempfile.TemporaryDirectory() as scratch:
        streams = Path(scratch, "out"), Path(scratch, "err")
        process = _CONTEXT.Process(
            target=_main, args=(list(map(str, arguments)), folder, env, streams), daemon=True
        )
        process.start()
        process.join(MOST_SECONDS)
        process.kill()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *(path.read_text() for path in streams)
        )
