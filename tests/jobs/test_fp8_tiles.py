from bundled_kernels.fp8_tiles import TILES, candidates
from hypothesis import example, given
from hypothesis import strategies as st


@given(st.integers(1, 20_000))
@example(512)
@example(1024)
def test_no_mi300x_candidate_has_a_group_of_tiles_that_spans_all_rows(m):
    assert all(tile.group_m == 1 or tile.m * tile.group_m < m for tile in candidates("gfx942", "plain", m))


@given(st.integers(1, 20_000), st.sampled_from([*TILES, ("gfx950", "plain"), ("sm_89", "plain")]))
def test_every_size_keeps_a_candidate(m, kernel):
    assert candidates(*kernel, m)


def test_grouped_tiles_return_on_mi300x_once_they_are_safe():
    assert any(tile.group_m > 1 for tile in candidates("gfx942", "plain", 4096))
