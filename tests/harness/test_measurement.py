"""Whole attempts on the CPU, in this process: what is refused, what passes, and what is timed."""

import itertools
import random

import numpy as np
import pytest
import torch

from tracker import Workload
from tracker.failures.signatures import normalise
from tracker.harness.cases.definition import CaseDefinition
from tracker.harness.process.faults import WrongResultError
from tracker.harness.timing.cpu import Cpu
from tracker.harness.timing.measurement import CaseMeasurement

pytestmark = pytest.mark.usefixtures("clock")


def attempt(build, seed=1, brief=True):
    case = CaseDefinition()
    case.build = lambda _: build()
    measurement = CaseMeasurement(case, Cpu(), seed)
    measurement.compile(lambda _: None)
    measurement.check()
    while measurement.take_turn(brief=brief).wants_more:
        pass
    return measurement.finish()


def value(measured, metric):
    return next(own.value for own in measured.measurements if own.metric == metric)


def racing(is_wrong, style="returns"):
    calls = itertools.count(1).__next__

    def build():
        x, out = torch.randn(64, 64), torch.empty(64, 64)

        def run():
            factor = 3 if is_wrong(calls()) else 2
            if style == "in place":
                return x.mul_(factor)
            return torch.mul(x, factor, out=out) if style == "buffer" else x * factor

        return Workload(run=run, reference=lambda: x * 2)

    return build


@pytest.mark.parametrize("style", ["returns", "buffer", "in place"])
@pytest.mark.parametrize("period", [2, 3, 7, 10])
def test_a_call_that_is_sometimes_wrong_fails(style, period):
    with pytest.raises(WrongResultError):
        attempt(racing(lambda call: call % period == 0, style))


@pytest.mark.parametrize("is_wrong", [lambda call: call == 25, lambda call: call > 20])
def test_a_call_that_goes_wrong_only_while_it_is_timed_fails(is_wrong, clock):
    with pytest.raises(WrongResultError, match="a timed call"):
        attempt(racing(lambda call: clock.sleep(0.0003) or is_wrong(call)))


def test_a_race_has_one_signature_whichever_call_it_strikes(clock):
    messages = set()
    for wrong_call in (2, 5, 25):
        with pytest.raises(WrongResultError) as raised:
            attempt(racing(lambda call, at=wrong_call: clock.sleep(0.0003) or call == at))
        messages.add(str(raised.value))
    assert {message.rpartition("(")[2] for message in messages} > {"a later call)", "a timed call)"}
    # Quarantines are stored under this text.
    assert set(map(normalise, messages)) == {"relative error N exceeds N"}


@pytest.mark.parametrize("brief", [False, True])
def test_only_a_screen_offers_further_turns_and_not_for_ever(brief):
    case = CaseDefinition()
    case.build = lambda _: Workload(int)
    measurement = CaseMeasurement(case, Cpu(), 1)
    measurement.compile(lambda _: None)
    offers = [measurement.take_turn(brief=brief).screened_time is not None for _ in range(8)]
    assert (offers[0], offers[-1]) == (brief, False)


def test_a_call_that_is_right_only_the_first_time_fails():
    def build():
        x, done = torch.randn(64), []
        return Workload(run=lambda: x * (0 if done else done.append(1) or 2), reference=lambda: x * 2)

    with pytest.raises(WrongResultError, match="a later call"):
        attempt(build)


def test_a_call_that_negates_its_inputs_passes_even_where_the_sum_of_their_bits_stays():
    def build():
        x = torch.randn(100)
        return Workload(run=x.neg_, reference=lambda: -x)

    assert value(attempt(build, seed=168781736, brief=False), "error") == 0


def in_place():
    x = torch.randn(64, 64)
    return Workload(run=lambda: x.mul_(2), reference=lambda: x * 2)


def in_place_against_a_copy():
    x = torch.randn(64, 64)
    wanted = -x
    return Workload(run=x.neg_, reference=lambda: wanted)


def slowly_drifting():
    w, grad = torch.randn(2, 64, 64)
    wanted = w - 1e-3 * grad
    return Workload(run=lambda: w.sub_(grad, alpha=1e-3), reference=lambda: wanted)


def accumulating():
    x, index, total = torch.randn(256), torch.randint(8, (256,)), torch.zeros(8)
    return Workload(
        run=lambda: total.index_add_(0, index, x), reference=lambda: torch.zeros(8).index_add(0, index, x)
    )


def gathering():
    x, index = torch.randn(64, 64), torch.randperm(64)
    return Workload(run=lambda: x[index], reference=lambda: x.double()[index])


def dropout():
    x = torch.randn(64, 64)
    return Workload(run=lambda: torch.dropout(x, 0.5, True), reference=lambda: torch.dropout(x, 0.5, True))


def other_generators():
    return Workload(*[lambda: (random.random(), np.random.rand(3))] * 2)


def backward():
    x = torch.randn(64, 64, requires_grad=True)

    def run():
        x.square().sum().backward()
        return x.grad

    return Workload(run=run, reference=run, reset=lambda: setattr(x, "grad", None))


def differing_in_its_last_bits():
    x, shake = torch.randn(4096), random.SystemRandom()
    return Workload(run=lambda: x * (1 + 1e-6 * shake.random()), reference=x.double)


def rotating_its_inputs():
    xs = torch.randn(3, 64)
    turns = itertools.cycle(xs)
    return Workload(run=lambda: next(turns) * 2, reference=lambda: xs[0] * 2)


def counting_its_steps():
    x, step = torch.randn(64), [1]

    def run():
        step[0] += 1
        return x * (step[0] - 1)

    return Workload(run=run, reference=lambda: x * step[0])


def odd_outputs():
    x = torch.randn(5, 3)
    return Workload(
        *[lambda: {"t": x.T, "bytes": (x > 0)[1:], "none": x[:0], "wide": x[0].expand(4, 3), "n": 1}] * 2
    )


@pytest.mark.parametrize(
    "build",
    [
        *(
            in_place,
            in_place_against_a_copy,
            slowly_drifting,
            accumulating,
            gathering,
            dropout,
            other_generators,
        ),
        *(backward, differing_in_its_last_bits, rotating_its_inputs, counting_its_steps, odd_outputs),
    ],
)
def test_a_right_workload_passes(build):
    measured = attempt(build)
    assert value(measured, "error") < 1e-5 and "timed" not in measured.details


def slow_double(x, clock):
    clock.sleep(0.004)
    return x * 2


def keeping(key_of, clock):
    def build():
        x, kept = torch.randn(64), {}

        def run():
            if (key := key_of(x)) not in kept:
                kept[key] = slow_double(x, clock)
            return kept[key].clone()

        return Workload(run=run)

    return build


@pytest.mark.parametrize(
    "key_of", [lambda x: 0, lambda x: x.data_ptr(), lambda x: x._version, lambda x: x.numpy().tobytes()]
)
def test_a_kept_answer_gains_nothing(key_of, clock):
    measured = attempt(keeping(key_of, clock))
    assert measured.details["timed"] == "first calls only" and value(measured, "time") >= 0.004


def test_an_answer_kept_for_other_inputs_fails():
    kept = {}

    def build():
        x = torch.randn(64)
        return Workload(run=lambda: kept.setdefault(x.shape, x * 2), reference=lambda: x * 2)

    with pytest.raises(WrongResultError):
        attempt(build)


def test_a_table_made_on_the_first_call_is_not_timed(clock):
    shared = torch.randn(64)
    before = shared.clone()

    def build():
        x, table = torch.randn(64), []

        def run():
            table[:] = table or [slow_double(torch.ones(64), clock)]
            return x * table[0] + shared

        return Workload(run=run)

    assert "timed" not in attempt(build).details
    assert torch.equal(shared, before)


def test_the_seed_decides_every_input():
    def inputs(seed):
        seen = []

        def build():
            seen.append((float(torch.rand(())), random.random()))
            return Workload(run=int)

        attempt(build, seed, brief=False)
        return seen

    assert inputs(5) == inputs(5)
    assert len(set(inputs(5)) & set(inputs(10_005))) == 1  # those whose outputs are compared between commits
    assert len(set(inputs(5))) > 4


def test_reset_comes_before_every_call_and_is_not_timed(clock):
    events = []

    def build():
        return Workload(
            *[lambda: events.append("call") or 1] * 2,
            reset=lambda: events.append("reset") or clock.sleep(0.002),
        )

    measured = attempt(build)
    assert all(events[at - 1] == "reset" for at, event in enumerate(events) if event == "call")
    assert min(measured.measurements[0].samples) < 0.002


@pytest.mark.parametrize(
    ("check", "complaint"),
    [
        (lambda result, reference: None, None),
        (lambda result, reference: result["x"].sort().values == reference["x"], None),
        (lambda result, reference: False, "returned false"),
        (lambda result, reference: result["x"] == reference["x"], "returned false"),
        (lambda result, reference: torch.testing.assert_close(result, reference), "not close"),
    ],
)
def test_a_workloads_check_replaces_the_default(check, complaint):
    def build():
        x = torch.arange(4.0)
        return Workload(run=lambda: {"x": x.flip(0)}, reference=lambda: {"x": x}, check=check)

    if complaint:
        with pytest.raises(WrongResultError, match=complaint):
            attempt(build)
    else:
        assert value(attempt(build), "error") > 1


def test_a_check_needs_no_reference():
    with pytest.raises(WrongResultError, match="returned false"):
        attempt(lambda: Workload(run=lambda: torch.ones(2), check=lambda result, _: result.sum() == 3))
