"""The count of a call's Python functions, from the hook to the report's words."""

import threading

import torch
from hypothesis import given
from hypothesis import strategies as st

from tracker.compare.python_calls import python_call_changes
from tracker.harness.timing.python_calls import count_python_calls
from tracker.model.details import Details
from tracker.model.facts import Attempt, Outcome
from tracker.model.python_calls import python_calls_text

# For each function, the later ones that it calls.
GRAPHS = st.tuples(*(st.lists(st.integers(at + 1, 5), max_size=2) for at in range(5)), st.just([]))


def counted(graph):
    names = {"__name__": "library", "ran": [0] * len(graph)}
    for at, callees in enumerate(graph):
        exec(f"def f{at}():\n ran[{at}] += 1\n" + "".join(f" f{callee}()\n" for callee in callees), names)
    facts = Details()
    facts.python_calls = python_calls_text(calls := count_python_calls(names["f0"], gpu=False))
    assert {name: call.times for name, call in calls.items()} == {
        f"library.f{at}": times for at, times in enumerate(names["ran"]) if times
    }
    return [Attempt(case="k", outcome=Outcome.PASSED, details=facts.stored)], names["ran"]


@given(GRAPHS, GRAPHS)
def test_only_functions_that_run_more_are_named_and_one_is_if_any_does(one, other):
    (base, before), (head, after) = counted(one), counted(other)
    text = " ".join(python_call_changes(base, head))
    named = {at for at in range(6) if f"library.f{at}" in text}
    gained = {at for at in range(6) if after[at] > before[at]}
    assert named <= gained and bool(named) == bool(gained)
    assert python_call_changes(base, base) == []


def test_another_tools_fact_of_that_name_explains_nothing():
    imported = [Attempt(case="k", outcome=Outcome.PASSED, details={"python_calls": "[7]"})]
    assert python_call_changes(imported, counted([[]])[0]) == []


def elsewhere():
    pass


def test_other_threads_count():
    def run():
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()

    assert count_python_calls(run, gpu=False)[f"{__name__}.elsewhere"].times == 1


def test_dynamo_compiles_nothing_of_the_hook():
    def in_two_graphs(x):
        torch._dynamo.graph_break()
        return x + 1

    compiled = torch.compile(in_two_graphs, backend="eager")
    compiled(torch.ones(1))
    frames = torch._dynamo.utils.counters["frames"]
    before = frames["total"]
    assert count_python_calls(lambda: compiled(torch.ones(1)), gpu=False)
    assert frames["total"] - before <= 1  # it looks at the hook's first function, and passes it over
