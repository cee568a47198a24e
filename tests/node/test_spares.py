import contextlib
import threading

from tests.conftest import NO_COMPILERS
from tracker.node.worker_pool import WorkerNeed, WorkerPool


def test_a_spare_serves_only_its_checkout_and_gives_way_at_the_limit(subject, installed, monkeypatch):
    for name, value in NO_COMPILERS.items():
        monkeypatch.setenv(name, value)
    subject.write("tracker.toml", 'suites = ["suite.py"]')
    needs = []
    for number in range(2):
        subject.write("suite.py", f"NUMBER = {number}")
        needs.append(WorkerNeed(installed(subject.commit()), "suite.py"))
    one, other = needs
    pool = WorkerPool(gpu=False, devices_on_node=1, lock=None, stop=threading.Event())
    with contextlib.closing(pool):
        pool.capacity = 4
        pool.start_spares([one] * 3)
        pool.spares.await_start()
        counts = []
        for need in (one, other, other):
            assert pool.start_unused(need).checkout is need.checkout
            counts.append((len(pool.alive), len(pool.spares)))
    assert counts == [(1, 2), (2, 2), (3, 0)]
