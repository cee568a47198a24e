import contextlib

from hypothesis import given
from hypothesis import strategies as st

from tracker.cluster.case_tally import BatchTally, CaseTally
from tracker.model.work import Case

CASES = [Case(name, "suite") for name in "abcd"]
NAMES = st.sampled_from("abcd")
REQUESTS = st.tuples(
    st.dictionaries(NAMES, st.integers(1, 4)), st.lists(st.tuples(NAMES, st.integers(0, 5)), max_size=8)
)


def run_batch(tally, requests, seen):
    batch = BatchTally(tally, CASES)
    with batch:
        for wanted, attempts in requests:
            batch.begin_request(wanted)
            for case, count in attempts:
                batch.note_attempts(case, count)
                seen.append((tally.done, tally.share_done))


@given(lost=st.lists(REQUESTS, max_size=3), requests=st.lists(REQUESTS, max_size=3))
def test_through_doubts_retries_and_a_lost_device_the_count_only_rises_to_its_total(lost, requests):
    def until_lost():
        yield from lost
        raise OSError

    tally, seen = CaseTally(CASES), []
    with contextlib.suppress(OSError):
        run_batch(tally, until_lost(), seen)
    run_batch(tally, requests, seen)
    for values in zip(*seen, strict=True):
        assert list(values) == sorted(values)
    assert all(done <= 4 * share + 1e-9 for done, share in seen)
    assert tally.text() == "4/4 cases"


def test_a_doubt_is_shown_beside_the_count():
    tally = CaseTally(CASES)
    batch = BatchTally(tally, CASES)
    batch.begin_request({"a": 2, "b": 2})
    batch.note_attempts("a", 2)
    batch.note_attempts("b")
    assert (tally.text(), tally.share_done) == ("3/4 cases", 3.5 / 4)
    batch.begin_request({"a": 4})
    assert tally.text() == "4/4 cases; 1 again, with 4 attempts to go"
