"""The short cuts of reading give what the plain way does."""

import random

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.model.facts import Attempt, Outcome
from tracker.model.records import RunForgotten
from tracker.store import Store, compaction
from tracker.store.python_values import python_values

TEXTS = st.sampled_from(["", "a", "b", "é"])
NUMBERS = st.none() | st.integers(0, 9)
ROWS = st.fixed_dictionaries(
    {
        "text": TEXTS,
        "number": NUMBERS,
        "flag": st.booleans(),
        "map": st.dictionaries(TEXTS, TEXTS, max_size=3),
        "lists": st.lists(st.lists(st.floats(allow_nan=False), max_size=2), max_size=2),
        "structs": st.lists(st.fixed_dictionaries({"name": TEXTS, "size": NUMBERS}), max_size=2),
    }
)
SCHEMA = pa.schema(
    {
        "text": pa.string(),
        "number": pa.int32(),
        "flag": pa.bool_(),
        "map": pa.map_(pa.string(), pa.string()),
        "lists": pa.list_(pa.list_(pa.float64())),
        "structs": pa.list_(pa.struct({"name": pa.string(), "size": pa.int32()})),
    }
)


@given(rows=st.lists(ROWS, max_size=4), copies=st.sampled_from([1, 40]), cut=st.integers(0, 5))
def test_columns_become_the_values_that_they_were_made_of(rows, copies, cut):
    rows = rows * copies
    table = pa.Table.from_pylist(rows, SCHEMA)
    table = pa.concat_tables([table.slice(cut), table.slice(0, cut)])
    for column in SCHEMA.names:
        found = python_values(table[column], lambda name, size: {"name": name, "size": size})
        assert found == [row[column] for row in rows[cut:] + rows[:cut]]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """One segment of many row groups, with a whole run and some visits."""
    store, chance, attempts = Store(str(tmp_path_factory.mktemp("store"))), random.Random(0), []
    for commit, count in {"whole": 300, "a": 1, "b": 4, "c": 9}.items():
        for case in chance.sample(range(300), count):
            outcome = chance.choice([Outcome.PASSED, Outcome.CRASHED])
            place = {"commit": commit, "run": commit, "case": str(case), "started": len(attempts)}
            attempts.append(Attempt(outcome=outcome, **place))
    store.add_attempts(attempts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compaction, "_GROUP_BYTES", 3000)
        store.compact()
    return store, attempts


@given(chosen=st.sets(st.sampled_from(["whole", "a", "b", "c"])), by=st.sampled_from(["commits", "runs"]))
def test_no_row_group_of_a_small_commit_is_missed(mixed, chosen, by):
    store, attempts = mixed
    found = store.attempts(**{by: chosen})
    assert [a.started for a in found] == [a.started for a in attempts if a.commit in chosen]


def test_a_kept_answer_gives_way_to_any_writers_record(tmp_path):
    reader, writer = Store(str(tmp_path)), Store(str(tmp_path))
    for number in range(3):
        assert len(reader.forgotten_runs()) == number
        writer.add_record(RunForgotten(str(number)))
        if number:
            writer.compact()
