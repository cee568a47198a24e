"""What surrounds every page: navigation, style, errors, and the watch for new runs."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from tracker.errors import InputError, TrackerError
from tracker_dashboard.data import DashboardData
from tracker_dashboard.flaky_data import prefetch_flakiness
from tracker_dashboard.rendering import load_templates, notice, render, show
from tracker_dashboard.views import benchmark, commit, compare, flaky, incident, overview, series

View = Callable[[DashboardData], None]

_WATCH_SECONDS = 10
_ICON, _LOGO = (Path(__file__).with_name(name).read_text("utf-8") for name in ("icon.svg", "logo.svg"))
_VIEWS = {
    "": ("Overview", overview.draw),
    "incident": ("Incidents", incident.draw),
    "commit": ("Commits", commit.draw),
    "benchmark": ("Benchmarks", benchmark.draw),
    "series": ("Series", series.draw),
    "flaky": ("Flaky", flaky.draw),
    "compare": ("Compare", compare.draw),
}

load_templates()


def draw() -> None:
    data = DashboardData.current
    pages = [
        st.Page(_page(view), title=title, url_path=path or "overview", default=not path)
        for path, (title, view) in _VIEWS.items()
    ]
    page = st.navigation(pages, position="top")
    st.set_page_config(page_title=f"{page.title} · Kernel Tracker", page_icon=_ICON, layout="wide")
    st.logo(_LOGO)
    st.html(render("style.css"))
    with st.container(key="unseen"):
        st.html(render("links.js"), unsafe_allow_javascript=True)
    page.run()
    with st.container(key="unseen-chart"):  # the browser loads Vega now, and not on the way to a series
        st.vega_lite_chart(spec={"data": {"values": []}, "mark": "point"})
    st.session_state["page_is_fresh"] = True
    _watch(data)


def _page(view: View) -> Callable[[], None]:
    def page() -> None:
        data = DashboardData.current
        try:
            data.refresh()
            st.session_state["version"] = data.version
            _draw_view(data, view)
        except TrackerError as error:
            st.session_state["version"] = None  # so that the watch tries again
            notice("The store cannot be read", str(error), tone="bad")

    return page


def _draw_view(data: DashboardData, view: View) -> None:
    version = data.version
    if data.is_demo:
        show("demo.html")
    try:
        view(data)
    except InputError as error:
        notice("This link leads nowhere", str(error), tone="warn", back=True)
    except LookupError:
        if data.version != version:  # another visitor took in a new run, halfway through this page
            st.rerun()
        raise
    show("footer.html", damaged=data.damaged_files())


@st.fragment(run_every=_WATCH_SECONDS)
def _watch(data: DashboardData) -> None:
    # The first call comes with the page itself, which has just refreshed.
    if st.session_state.pop("page_is_fresh", False):
        return
    try:
        data.refresh()
    except TrackerError:
        st.rerun()
    if st.session_state.get("version") != data.version:
        st.rerun()
    prefetch_flakiness(data)
