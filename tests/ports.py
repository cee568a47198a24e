"""Ports for the tests' servers."""

import contextlib
import os
import random
import socket

# Below those that the kernel hands out, one of which may be taken before its server has started.
_FIRST, _EACH, _BLOCKS = 20_000, 500, 24
_block = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % _BLOCKS
_unused = random.SystemRandom().sample(range(_FIRST + _block * _EACH, _FIRST + (_block + 1) * _EACH), _EACH)


def free_port():
    while True:
        port = _unused.pop()
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
