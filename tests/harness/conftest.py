import pytest


class Clock:
    """It moves only when it is read or slept on."""

    now = 0.0

    def perf_counter(self):
        self.now += 20e-6
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    """How many calls and turns an attempt takes depends on their times, so on a real clock it varies."""
    clock = Clock()
    for module in ("timing.cpu", "timing.measurement", "checking.result_checker"):
        monkeypatch.setattr(f"tracker.harness.{module}.time", clock)
    return clock
