import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker import Workload
from tracker.api import Declaration
from tracker.harness.cases.suites import SuiteCase
from tracker.harness.timing.cpu import Cpu
from tracker.harness.timing.kernels import kernel_breakdown
from tracker.harness.timing.measurement import CaseMeasurement
from tracker.harness.timing.sensors import SensorReading, Sensors
from tracker.harness.timing.trace import Activity, split_calls, without
from tracker.harness.timing.turns import Turn, busy_time, value_of

pytestmark = pytest.mark.usefixtures("clock")


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20))))
def test_busy_time_is_the_size_of_the_union(spans):
    covered = {tick for start, length in spans for tick in range(start, start + length)}
    assert busy_time((start, start + length) for start, length in spans) == len(covered)


@given(st.lists(st.floats(1e-9, 10), min_size=1), st.floats(0.5, 2))
def test_a_figure_scales_with_its_samples_and_lies_among_them(samples, factor):
    figure = value_of(samples)
    assert min(samples) * 0.999 <= figure <= max(samples) * 1.001
    assert value_of([factor * sample for sample in samples]) == pytest.approx(factor * figure)


def test_a_disturbed_round_does_not_move_the_figure():
    assert value_of([100.0] * 21 + [130.0] * 3) == pytest.approx(100)


def names_in_calls(text):
    trace = [Activity(index, index + 1, name) for index, name in enumerate(text.split())]
    calls = [without(span.activities, ["sum", "spin"]) for span in split_calls(trace, "<", ">")]
    return [[activity.name for activity in call] for call in calls if call is not None]


def test_a_call_keeps_kernels_that_the_pacing_also_uses():
    assert names_in_calls("randn < sum spin sum spin > < gemm sum spin >") == [["sum", "spin"], ["gemm"]]


def test_a_dropped_record_costs_only_its_call():
    assert names_in_calls("sum spin a > < sum spin b < spin c > < sum spin d >") == [["d"]]


def test_host_waits_are_counted_between_the_markers_launches():
    trace = [
        Activity(0, 1, "<", 10),
        Activity(1, 2, ">", 20),
        Activity(2, 3, "<", 30),
        Activity(3, 4, ">", 40),
    ]
    assert [span.count([5, 11, 15, 25, 39]) for span in split_calls(trace, "<", ">")] == [2, 1]


def test_kernels_are_summed_for_each_call():
    calls = [[("add", 1.0), ("add", 1.0), ("gemm", 5.0)]] * 3
    found = kernel_breakdown(calls, {"gemm": (168, 4)})
    assert [(k.name, k.time, k.launches, k.spills) for k in found] == [("gemm", 5, 1, 4), ("add", 2, 2, None)]


class Scripted(Cpu):
    def __init__(self, times):
        self.times, self.turns = times, 0

    def take_turn(self, new_rounds, first_calls_only, brief):
        self.turns += 1
        return Turn([[time] for time in self.times], first_calls=self.times)


def timed_on(device):
    declaration = Declaration(lambda _: Workload(run=lambda: None), "k", None, None, 1, True, None, None)
    measurement = CaseMeasurement(SuiteCase(declaration, {}, None, ""), device, 1)
    measurement.compile(lambda _: None)
    while measurement.take_turn().wants_more:
        pass
    return measurement


@pytest.mark.parametrize(("times", "turns"), [([1.0, 1.001], 2), ([1e-4, 1.001e-4], 4), ([1.0, 1.1], 8)])
def test_a_noisy_case_gets_extra_turns_and_a_long_steady_one_few(times, turns):
    timed_on(device := Scripted(times))
    assert device.turns == turns


@pytest.mark.parametrize(
    ("throttled_turns", "turns", "marked"), [(0, 4, False), (2, 6, False), (99, 6, True)]
)
def test_throttling_gets_bounded_retries_and_is_then_marked(throttled_turns, turns, marked):
    class Throttling(Sensors):
        reads = 0

        def read(self):
            self.reads += 1
            return (
                SensorReading(1335, ("power cap",)) if self.reads <= throttled_turns else SensorReading(1980)
            )

    device = Scripted([1e-4])
    device.sensors = Throttling()
    measurement = timed_on(device)
    assert measurement.finish().measurements[0].value > 0
    assert device.sensors.reads == turns
    assert measurement.facts.throttled == ("power cap" if marked else "")
    assert measurement.facts.clock_mhz == (1335 if marked else 1980)
