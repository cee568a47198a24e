"""Turns templates into HTML. Users' text goes only through here or `st.code`, never through Markdown."""

from pathlib import Path
from typing import Any

import jinja2
import streamlit as st
from markupsafe import Markup, escape

from tracker.compare.report import phrases
from tracker.history.report import changes, incidents
from tracker.model.comparison import Verdict
from tracker.names.commit_ids import short_commit
from tracker.output import source_lines
from tracker.output.text import printable
from tracker.units import counted, format_number, format_value
from tracker_dashboard import address, links, palette, wording
from tracker_dashboard.data import DashboardData
from tracker_dashboard.links import link
from tracker_dashboard.listing import listing
from tracker_dashboard.plot_names import benchmark_of


def _case_name(case: str) -> Markup:
    """A long name wraps between its parameters, which are set apart from the benchmark."""
    benchmark, bracket, parameters = printable(case).partition("[")
    pieces = Markup(",<wbr>").join(map(escape, (bracket + parameters).split(",")))
    return Markup('<span class="case"><b>{}</b><wbr>{}</span>').format(benchmark, pieces)


def _inert(value: object) -> object:
    return printable(value, lines=True) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_inert,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "short": short_commit,
    "benchmark": benchmark_of,
    "counted": counted,
    "change": wording.change_text,
    "case_name": _case_name,
    "value": format_value,
    "number": format_number,
    "percent": "{:.1%}".format,
    "thousands": "{:,}".format,
    "words": lambda name: str(name).replace("_", " "),
    "ago": wording.ago,
    "date": wording.date,
}
_templates.globals |= {
    "link": link,
    "here": address.here,
    "listing": listing,
    "series_link": lambda series, **query: link("series", **DashboardData.current.query_of(series), **query),
    "VERDICT_WORDS": wording.VERDICT_WORDS,
    "Verdict": Verdict,
    "web_link": links.web_link,
    "forge_link": links.forge_link,
    "palette": palette,
    "STATUSES": palette.STATUSES,
    "change_words": changes,
    "comparison_words": phrases,
    "source_words": source_lines,
    "incident_words": incidents,
}


def load_templates() -> None:
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.jinja").render(data=DashboardData.current, **values)


def show(template: str, **values: Any) -> None:
    st.html(render(template, trunk=DashboardData.current.trunk, **values))


def heading(title: str, note: str = "") -> None:
    show("heading.html", title=title, note=note, level=2)


def title(text: str, note: str = "") -> None:
    show("heading.html", title=text, note=note, level=1)


def notice(title: str, text: str = "", *, tone: str = "quiet", back: bool = False) -> None:
    text = DashboardData.current.without_paths(text)
    st.html(render("notice.html", title=title, text=text, tone=tone, back=back))  # needs no readable store


def command(line: str) -> None:
    st.code(printable(line, lines=True), language=None, wrap_lines=True)
