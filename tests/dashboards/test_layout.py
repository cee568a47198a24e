import pytest
from hypothesis import given
from hypothesis import strategies as st
from tracker_dashboard.links import forge_link
from tracker_dashboard.pictures import shape_map
from tracker_dashboard.views.overview import health

from tracker.history.coverage import Coverage
from tracker.history.trunk import Trunk


def test_a_heat_map_puts_sizes_in_order_and_leaves_out_what_is_constant():
    found = shape_map(f"f[dtype=bf16,n={n},shape=(2,{m})]" for n in (1024, 64, 512) for m in (16, 8))
    assert (found.across, found.columns) == ("n", ["64", "512", "1024"])
    assert list(found.rows) == ["shape=(2,8)", "shape=(2,16)"]


@given(st.sets(st.text("ab12=,[] ²", max_size=9).map("f[{}]".format) | st.just("f"), min_size=1))
def test_a_heat_map_has_a_place_for_every_case(cases):
    found = shape_map(sorted(cases))
    placed = [row[column] for row in found.rows.values() for column in found.columns if column in row]
    assert sorted(placed) == sorted(cases)


@pytest.mark.parametrize(
    ("counts", "tone"),
    [
        ({"passed": 5}, "good"),
        ({"passed": 5, "missing": 1}, "warn"),
        ({"passed": 5, "failed": 1}, "warn"),
        ({"passed": 5, "behind": 2}, "warn"),
        ({"skipped": 5}, "warn"),
    ],
)
def test_the_overview_is_green_only_if_everything_ran_and_passed(counts, tone):
    coverage = Coverage(target="h100", commit="c1", newest=1, allowed_silence=1, **{"behind": 0} | counts)
    assert health("main", [], [], [coverage])[0] == tone


def test_only_git_commits_at_a_web_address_link_to_the_forge():
    commit, address = "a" * 40, "https://git.example.invalid/kernels"
    assert forge_link(Trunk(web_address=address), commit) == f"{address}/commit/{commit}"
    assert not forge_link(Trunk(web_address=address), "nightly")
    assert not forge_link(Trunk(web_address="javascript:alert(1)//"), commit)
