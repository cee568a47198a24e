"""What surrounds every page: navigation, style, errors, and the watch for new runs."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from tracker.errors import InputError, TrackerError
from tracker_dashboard.rendering import load_templates, notice, render, show
from tracker_dashboard.site import Site
from tracker_dashboard.views import commit, compare, flaky, incident, overview, series

View = Callable[[Site], None]

_WATCH_SECONDS = 10
_ICON, _LOGO = (Path(__file__).with_name(name).read_text("utf-8") for name in ("icon.svg", "logo.svg"))
_VIEWS = {
    "": ("Overview", overview.draw),
    "incident": ("Incidents", incident.draw),
    "commit": ("Commits", commit.draw),
    "series": ("Series", series.draw),
    "flaky": ("Flaky", flaky.draw),
    "compare": ("Compare", compare.draw),
}

load_templates()


def draw() -> None:
    site = Site.current
    pages = [
        st.Page(_page(view), title=title, url_path=path or "overview", default=not path)
        for path, (title, view) in _VIEWS.items()
    ]
    page = st.navigation(pages, position="top")
    st.set_page_config(page_title=f"{page.title} · Kernel Tracker", page_icon=_ICON, layout="wide")
    st.logo(_LOGO)
    show("style.css")
    with st.container(key="unseen"):
        st.html(render("links.js"), unsafe_allow_javascript=True)
    page.run()
    with st.container(key="unseen-chart"):  # the browser loads Vega now, and not on the way to a series
        st.vega_lite_chart(spec={"data": {"values": []}, "mark": "point"})
    st.session_state["page_is_fresh"] = True
    _watch(site)


def _page(view: View) -> Callable[[], None]:
    def page() -> None:
        site = Site.current
        try:
            site.refresh()
            st.session_state["version"] = site.version
            _draw_view(site, view)
        except TrackerError as error:
            st.session_state["version"] = None  # so that the watch tries again
            notice("The store cannot be read", str(error), tone="bad")

    return page


def _draw_view(site: Site, view: View) -> None:
    version = site.version
    if site.is_demo:
        show("demo.html")
    try:
        view(site)
    except InputError as error:
        notice("This link leads nowhere", str(error), tone="warn", back=True)
    except LookupError:
        if site.version != version:  # another visitor took in a new run, halfway through this page
            st.rerun()
        raise
    show("footer.html", damaged=sorted(site.project.store.damaged))


@st.fragment(run_every=_WATCH_SECONDS)
def _watch(site: Site) -> None:
    # The first call comes with the page itself, which is as fresh as it can be.
    if st.session_state.pop("page_is_fresh", False):
        return
    try:
        site.refresh()
    except TrackerError:
        st.rerun()
    if st.session_state.get("version") != site.version:
        st.rerun()
    flaky.prefetch(site)
