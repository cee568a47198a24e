import os
import signal
import threading
import time

import pytest

from tests.conftest import importing_from
from tracker.harness.process.messages import Exited
from tracker.node.fork_servers import ServerSpec, open_server
from tracker.node.receive import next_message


@pytest.mark.parametrize("spoils", ["", "torch.set_grad_enabled(False)"])
def test_a_worker_that_ends_during_a_preload_is_reported_and_forks_go_on(tmp_path, spoils):
    gate, stop = tmp_path / "gate", threading.Event()
    (tmp_path / "slow.py").write_text(
        f"import os, time, torch\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.01)\n{spoils}"
    )
    server = open_server(ServerSpec(variables=tuple(importing_from(tmp_path).items())), tmp_path, None)
    try:
        pid, channel = server.fork(stop)
        for names in (["slow"] * 100, ["json"] * 100):  # the second must wait its turn
            server.offer(names)
            server.preload()
        os.kill(pid, signal.SIGKILL)
        assert next_message([channel], time.monotonic() + 60, stop) == (0, Exited(-signal.SIGKILL))
        gate.touch()
        assert ("slow" in server.modules(stop)) is (not spoils)
        assert server.fork(stop)[0] != pid
    finally:
        server.end()
