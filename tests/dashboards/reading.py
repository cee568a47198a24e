"""Draws the dashboard's pages in this process, without a browser."""

import html
import re
import sys
from urllib.parse import parse_qsl, urlsplit

from streamlit.testing.v1 import AppTest
from tracker_dashboard.access import Access
from tracker_dashboard.data import DashboardData


def _draw_page(name):
    import importlib

    from tracker_dashboard.data import DashboardData

    importlib.import_module(f"tracker_dashboard.views.{name}").draw(DashboardData.current)


def page_name(address):
    return urlsplit(address).path.removeprefix("./") or "overview"


class Reader:
    def __init__(self, project):
        self.data = DashboardData.current = DashboardData(project, Access("127.0.0.1"))

    def html(self, address):
        self.data.refresh()
        app = AppTest.from_function(_draw_page, args=[page_name(address)], default_timeout=60)
        app.query_params.update(parse_qsl(urlsplit(address).query, keep_blank_values=True))
        main = sys.modules["__main__"]
        app.run()
        sys.modules["__main__"] = main  # AppTest replaces it, and forking a command needs it
        assert not app.exception, f"{address}: {app.exception[0].message}"
        return "".join(element.proto.body for element in app.get("html"))

    def text(self, address):
        """Roughly what a visitor reads."""
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", self.html(address))).split())

    def tone(self, address):
        """That of the first banner."""
        return re.search(r'class="banner (\w+)"', self.html(address))[1]
