"""Runs the real command in a process of its own, forked from one that has done the slow imports."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "tracker.cli", "tracker.bot.review"])


def _main(arguments, folder, env, streams):
    from tracker.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["tracker", *arguments]
    main()


def tracker(subject, *arguments, code=0, env=None):
    """Like `subject.tracker`, for commands that measure nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        streams = Path(scratch, "out"), Path(scratch, "err")
        given = list(map(str, arguments)), subject.root, subject.env | (env or {}), streams
        process = _CONTEXT.Process(target=_main, args=given, daemon=True)
        process.start()
        process.join(120)
        process.kill()
        out, err = (path.read_text() for path in streams)
    assert "Traceback (most recent call last)" not in err, err
    assert process.exitcode == code, f"exit {process.exitcode}\n{out}\n{err}"
    return subprocess.CompletedProcess(arguments, process.exitcode, out, err)
