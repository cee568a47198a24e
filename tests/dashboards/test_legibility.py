"""What a visitor sees of an awkward history, at a desk and on a phone."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboards.awkward import ATTENTION, FUSED, STEP, TIP, write_awkward
from tests.dashboards.browsing import chart, fill, follow, look_at
from tests.dashboards.proxy import login_proxy

DESK, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 800}
DOTS = ".mark-symbol path[aria-roledescription=circle]"


@pytest.fixture(scope="module")
def site(browser, make_subject, serving):
    subject = make_subject()
    write_awkward(subject.root)
    with (
        serving(subject, "dashboard", "--triage", "--user-header", "X-User") as address,
        login_proxy(address, "X-User: José 李") as proxied,
    ):
        yield proxied


@pytest.fixture
def look(site, page):
    return lambda address, words, size=DESK: look_at(page, site, address, words, size)


def axis(page):
    """The numbers up the side of the first chart."""
    labels = chart(page).locator("[aria-label^='Y-axis'] .role-axis-label text").all_text_contents()
    return [float(label.replace(",", "").replace("−", "-")) for label in labels]


def heights(page):
    return chart(page).locator(DOTS).evaluate_all("dots => dots.map(dot => dot.getBoundingClientRect().top)")


def out_of_view(page, selector):
    """The texts of those that lie beyond the window's width, or beyond their card."""
    found = page.locator(selector)
    assert found.count()
    return found.evaluate_all(
        """all => all.filter(own => {
            const box = own.getBoundingClientRect(), card = own.closest(".card").getBoundingClientRect();
            return !box.width || box.left < card.left || box.right > Math.min(card.right, innerWidth);
        }).map(own => own.textContent)"""
    )


@pytest.mark.parametrize(("case", "count"), [("once", 1), ("twice", 2)])
def test_a_young_series_shows_its_points_and_no_band(look, page, case, count):
    main = look(f"series?case={case}", case)
    expect(main).to_contain_text("noise not known yet")
    expect(chart(page).locator(DOTS)).to_have_count(count)
    assert 9 < min(axis(page)) < max(axis(page)) < 12  # µs
    assert not chart(page).locator(".mark-area").count()


def test_an_outlier_is_named_at_the_edge_and_a_log_scale_holds_it(look, page):
    look("series?case=outlier", "outlier")
    expect(chart(page)).to_contain_text("10 ms")
    assert max(heights(page)) - min(heights(page)) > 100  # pixels
    page.get_by_role("link", name="Log", exact=True).click()
    expect(chart(page).locator(DOTS)).to_have_count(60)
    assert max(axis(page)) == 10_000


def test_a_thousandfold_step_gets_a_log_scale_and_zeros_no_negative_time(look, page):
    look("series?case=manyfold", "manyfold")
    expect(page.locator("[aria-label=Scale] [aria-current]")).to_have_text("Log")
    main = look("series?case=zeros", "Noise: 0 s to 0 s")
    expect(chart(page)).to_contain_text("time (s)")
    assert min(axis(page)) == 0
    assert not re.search(r"-\d", main.inner_text())


def test_a_sparse_series_shows_every_point_and_zooms(look, page):
    look("series?case=sparse", "49 commits old")
    dots = chart(page).locator(DOTS)
    expect(dots).to_have_count(40)
    start, end = (dots.nth(place).bounding_box() for place in (10, 19))
    page.mouse.move(start["x"], start["y"])
    page.mouse.down()
    page.mouse.move(end["x"], end["y"], steps=2)
    page.mouse.up()
    expect(dots).to_have_count(10)
    expect(page).to_have_url(re.compile("from=c500&to=c950"))
    page.get_by_role("link", name="Zoom out").click()
    expect(dots).to_have_count(20)
    page.get_by_role("link", name="All 40").click()
    expect(dots).to_have_count(40)


def test_an_old_value_says_how_old_and_why(look, page):
    main = look("series?case=crashing&target=h100", "No new value: crashed for 17 commits")
    expect(main).not_to_contain_text("Newest")
    expect(page.locator("a.card", has_text="mi300x")).to_contain_text("52 commits old")
    look("series?case=crashing&target=mi300x", "This series has stopped: its last value is 52 commits old")
    look("series?q=crashing", "2 matches")
    expect(page.locator(".tiles .chip")).to_have_text(["crashed for 17 commits", "52 commits old"])


def test_both_units_of_a_metric_open_and_search_marks_any_metric(look, page):
    look("series?case=renamed_unit", "renamed_unit")
    for unit in ("GB/s", "TFLOP/s"):
        page.get_by_role("link", name=f"rate ({unit})").click()
        expect(page.locator(".facts .big").first).to_contain_text(unit)
    look("series?q=hungry", "peak_memory +100.0% (worse)")


@pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])
def test_long_names_wrap_and_leave_the_figures_in_view(look, page, size):
    assert len(ATTENTION[0]) >= 82
    look(f"commit?id=c{STEP}", "Lasting changes", size)
    assert not out_of_view(page, "td.numeric, td .chip, .incident .big")
    look(f"compare?base=c{STEP - 1}&head=c{STEP}&q=attention", "22 of 22 compared", size)
    assert not out_of_view(page, "td.numeric, td .chip, .interval")
    look("incident", "Regressions, failures or changed results", size).locator(
        "a.incident", has_text="attention"
    ).click()
    expect(page.locator(".shape.regressed")).to_have_count(26)
    assert not out_of_view(page, "td.numeric, .shape")
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_a_wide_heat_map_leaves_its_labels_room(look, page):
    look("incident", "Regressions, failures or changed results").locator(
        "a.incident", has_text="wide"
    ).click()
    expect(page.locator(".shape.regressed")).to_have_count(16)
    assert page.locator(".heat").bounding_box()["height"] < 200
    assert not out_of_view(page, ".shape")


def test_a_phone_opens_on_the_newest_commits_and_keeps_each_cards_target(look, page):
    look("", "Commits by", PHONE)
    assert not out_of_view(page, f".cell[href$='=c{TIP}'], .grid .name")
    assert not out_of_view(page, "a.incident .dim")
    assert page.locator("a.incident div").evaluate_all(
        "all => all.every(e => e.scrollWidth <= e.clientWidth)"
    )
    look("incident?state=fixed", "None here", PHONE)
    page.get_by_test_id("stExpandSidebarButton").click()
    page.get_by_test_id("stSidebarNavLink").filter(has_text="Incidents").click()
    expect(page.locator("a.incident")).to_have_count(6)


def test_a_wide_incident_expands_names_its_instructions_and_leads_back_to_the_list(look, page):
    look("incident", "Regressions, failures or changed results").locator(
        "a.incident", has_text="attention"
    ).click()
    expect(page.locator(".kernel tr", has_text="128-bit loads").locator(".numeric")).to_have_text(["4", "0"])
    expect(page.locator(".kernel tr", has_text="registers").locator(".numeric")).to_have_text(["32", "96"])
    expect(page.get_by_text("registers 32 → 96")).to_have_count(0)  # the table has said it
    expect(page.locator(".figures td.name")).to_have_count(10)
    page.get_by_role("link", name="Show 16 more").click()
    expect(page.locator(".figures td.name")).to_have_count(26)
    page.get_by_test_id("stTopNavLink").filter(has_text="Incidents").click()
    expect(page.locator("a.incident")).to_have_count(6)


def test_small_things_read_plainly(look, page):
    look("incident?page=999", "Regressions, failures or changed results")
    expect(page.locator("a.incident", has_text="rate").locator(".size")).to_have_text(
        re.compile(r"^\s*-14\.\d% worse rate")
    )
    expect(page.locator("a.incident", has_text="from_zero").locator(".big")).to_have_text("from 0")
    look("series?page=999", "Page 5 of 5")
    assert page.locator(".tiles a.card").count()


def test_a_series_marks_where_its_gpu_code_changed_beside_its_error_and_host_time(look, page):
    main = look(f"series?case={FUSED}", "GPU code changed")
    expect(chart(page).locator(".mark-symbol path[aria-roledescription=point]")).to_have_count(2)
    expect(page.locator(".facts .card", has_text="Error")).to_contain_text("0.002")
    expect(page.locator(".facts .card", has_text="Host time")).to_contain_text(
        re.compile(r"12 µs.*2 syncs", re.DOTALL)
    )
    expect(page.locator(".vega-embed").nth(2)).to_contain_text("host time (µs)")
    expect(page.locator(".kernel")).to_contain_text("128-bit loads")
    page.get_by_role("link", name="What changed?").click()
    expect(main).to_contain_text(f"At c{STEP - 20}")
    expect(page.locator(".kernel")).to_have_count(0)


def test_a_benchmark_has_a_line_for_each_provider_and_target(look, page):
    look("benchmark?q=fused", "8 cases on h100, h200").locator("a.card").click()
    lines = chart(page).locator(".mark-line")
    expect(lines).to_have_count(4)
    expect(page.get_by_test_id("stMain")).to_contain_text("10 commits older")
    page.get_by_role("link", name="GB/s").click()
    expect(page.locator(".sweep td a").first).to_contain_text("GB/s")
    page.get_by_role("link", name="speed-up").click()
    expect(page.locator(".sweep td a").nth(1)).to_have_text("1.60×")
    page.get_by_role("link", name="h100", exact=True).click()
    expect(lines).to_have_count(2)
    follow(page, f"{page.url}&base=c{STEP - 1}")
    expect(lines).to_have_count(4)
    expect(page.locator(".sweep")).to_contain_text("was 2.00× (-20.0%)")
    chart(page).locator(".mark-symbol.role-mark").last.locator("path").nth(2).click(force=True)
    expect(page.locator("h1")).to_have_text(FUSED)


def test_the_form_says_who_will_sign_and_the_name_is_kept_as_written(look, page):
    main = look("incident", "Regressions, failures or changed results")
    page.locator("a.incident", has_text="hungry").click()
    expect(main).to_contain_text("The decision will be signed by José 李.")
    for button, words in (("Accept", "Accepted"), ("Reopen", "Reopened")):
        fill(page, "Reason", "A larger workspace")
        page.get_by_role("button", name=button).click()
        expect(main).to_contain_text(f"{words} by José 李 on")
