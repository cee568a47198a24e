import re

from hypothesis import given
from hypothesis import strategies as st
from tracker_dashboard.links import forge_link
from tracker_dashboard.pictures import shape_map
from tracker_dashboard.scales import fit
from tracker_dashboard.sweep import sweep
from tracker_dashboard.window import Window

from tracker.bundled import bundled_folder
from tracker.names.case_names import parameters_of
from tracker.project.trunk import Trunk


def test_a_heat_map_puts_sizes_in_order_and_leaves_out_what_is_constant():
    found = shape_map(f"f[dtype=bf16,n={n},shape=(2,{m})]" for n in (1024, 64, 512) for m in (16, 8))
    assert (found.across, found.columns) == ("n", ["64", "512", "1024"])
    assert list(found.rows) == ["shape=(2,8)", "shape=(2,16)"]


@given(st.sets(st.text("ab12=,[] ²", max_size=9).map("f[{}]".format) | st.just("f"), min_size=1))
def test_a_heat_map_has_a_place_for_every_case(cases):
    found = shape_map(sorted(cases))
    placed = [row[column] for row in found.rows.values() for column in found.columns if column in row]
    assert sorted(placed) == sorted(cases)


@given(st.sets(st.text("ab12=,[] ", max_size=12).map("f[{}]".format) | st.just("f"), min_size=1))
def test_no_two_cases_of_a_plot_share_a_place_unless_their_parameters_are_the_same(cases):
    places = sweep(sorted(cases)).places
    told_apart = {
        (place, *sorted(filter(all, parameters_of(case).items()))) for case, place in places.items()
    }
    assert places
    assert len(set(places.values())) == len(told_apart) or any("" in parameters_of(case) for case in places)


def test_a_plot_finds_its_axes():
    cases = [f"gemm[impl=cublas,m={n},mode={mode},n={n}]" for n in (64, 128, 256) for mode in ("fwd", "bwd")]
    cases += [case.replace("impl=cublas", f"block={b},impl=ours") for case in cases for b in (32, 64)]
    found = sweep(cases, held={"mode": "fwd", "block": "64"})
    assert (found.across, found.tied, found.lines) == ("m", ["n"], "impl")
    assert sorted(found.places.values()) == sorted(
        (i, n) for i in ("cublas", "ours") for n in ("64", "128", "256")
    )
    assert all("fwd" in case and "block=32" not in case for case in found.places)
    rivals = [f"f[n={n},who={who}]" for n in (1, 2) for who in "ab"]
    assert sweep(rivals, baselines=rivals[::2]).lines == "who"


@given(st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=1, max_size=40), st.booleans())
def test_an_axis_holds_nearly_every_value_and_is_negative_only_if_one_is(values, log):
    scale = fit(values, log=log)
    assert scale.low < scale.high
    assert sum(scale.pinned(value) != value for value in values) <= max(1, len(values) // 8)
    assert scale.low >= 0 or min(values) < 0


@given(st.sets(st.integers(0, 500), min_size=1).map(sorted), st.integers(0, 500), st.integers(0, 500))
def test_every_move_of_a_window_shows_something(measured, one, other):
    for window in (Window.between(measured, one, other), Window.newest(measured, other + 1, one)):
        assert all(own.positions for own in (window, *window.moves().values()))
    assert one not in measured or window.holds(one)


def test_only_git_commits_at_a_web_address_link_to_the_forge():
    commit, address = "a" * 40, "https://git.example.invalid/kernels"
    assert forge_link(Trunk(web_address=address), commit) == f"{address}/commit/{commit}"
    assert not forge_link(Trunk(web_address=address), "nightly")
    assert not forge_link(Trunk(web_address="javascript:alert(1)//"), commit)


def test_views_get_their_data_from_one_module():
    views = list(bundled_folder("dashboards").glob("tracker_dashboard/views/*.py"))
    imported = {
        name for view in views for name in re.findall(r"(?:from|import) tracker\.([\w.]+)", view.read_text())
    }
    assert {name for name in imported if not name.startswith("model.")} <= {
        "errors",
        "names.case_names",
        "names.commit_ids",
        "names.natural_order",
        "names.patterns",
        "output.text",
        "units",
    }
