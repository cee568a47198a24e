import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.conftest import WITHOUT_RAY, importing_from
from tracker.harness.process.messages import Exited
from tracker.node.fork_servers import open_server
from tracker.node.receive import next_message
from tracker.node.server_process import ServerSpec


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
        assert ("slow" in server.ready(stop).modules) is (not spoils)
        assert server.fork(stop)[0] != pid
    finally:
        server.end()


NATIVE_THREAD = "import _thread, time; _thread.start_new_thread(time.sleep, (600,))"


@pytest.mark.parametrize(
    ("on_import", "is_forked"),
    [
        ("torch.version.hip = '6.2'", True),
        (f"torch.version.hip = '7.2'; {NATIVE_THREAD}", False),
        (f"torch.version.cuda = '13.0'; {NATIVE_THREAD}", True),
        ("torch.cuda.is_initialized = lambda: True", False),
    ],
)
def test_forking_is_unsafe_after_rocms_threads_or_a_gpus_start(on_import, is_forked):
    stand_in = "torch = sys.modules['torch'] = N(version=N(hip=None, cuda=None), cuda=N(is_initialized=bool))"
    program = f"import sys\nfrom types import SimpleNamespace as N\n{stand_in}\n{on_import}\n"
    program += "from tracker.harness.process.fork_safety import is_safe_to_fork\nprint(is_safe_to_fork())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{is_forked}\n"


def test_workers_are_then_new_interpreters_whose_ends_are_still_told(subject):
    on_import = f"import os; torch.importer = os.getpid(); torch.version.hip = '7.2'; {NATIVE_THREAD}"
    subject.env |= WITHOUT_RAY | {"TEST_AFTER_TORCH": on_import}
    subject.write("tracker.toml", 'suites = ["suite.py"]\nprocesses = 1\nretries = 0')
    subject.write(
        "suite.py",
        """
        import os, torch, tracker

        @tracker.benchmark(grid={"crashes": [False, True]})
        def case(device, crashes):
            assert torch.importer == os.getpid()
            return tracker.Workload(os.abort if crashes else int)
        """,
    )
    results = subject.json("run", "--target", "cpu", code=1)["results"]
    assert [result["outcome"] for result in results] == ["passed", "crashed"]
