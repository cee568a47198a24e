"""Turns templates into HTML. Users' text goes only through here or `st.code`, never through Markdown."""

import time
from pathlib import Path
from typing import Any

import jinja2
import streamlit as st
from markupsafe import Markup

from tracker.report import changes, comparison_words, incidents
from tracker.report.text import printable, short_commit
from tracker.units import counted, format_change, format_number, format_value
from tracker_dashboard import links, palette
from tracker_dashboard.site import Site

_PERIODS = ((86_400, "day"), (3600, "hour"), (60, "minute"))


def ago(moment: float | None, now: float) -> str:
    if not moment:
        return "never" if moment is None else "at an unknown time"
    for seconds, name in _PERIODS:
        if now - moment >= seconds:
            return f"{counted(int((now - moment) / seconds), name)} ago"
    return "just now"


def date(moment: float | None, pattern: str = "%Y-%m-%d %H:%M UTC") -> str:
    return time.strftime(pattern, time.gmtime(moment)) if moment else ""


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
    "counted": counted,
    "change": format_change,
    "figure": format_value,
    "number": format_number,
    "percent": "{:.1%}".format,
    "thousands": "{:,}".format,
    "words": lambda name: str(name).replace("_", " "),
    "ago": ago,
    "date": date,
}
_templates.globals |= {
    "link": links.link,
    "web_link": links.web_link,
    "forge_link": links.forge_link,
    "palette": palette,
    "STATUSES": palette.STATUSES,
    "change_words": changes,
    "comparison_words": comparison_words,
    "incident_words": incidents,
}


def load_templates() -> None:
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.jinja").render(site=Site.current, **values)


def show(template: str, **values: Any) -> None:
    st.html(render(template, **values))


def heading(title: str, note: str = "") -> None:
    show("heading.html", title=title, note=note, level=2)


def title(text: str, note: str = "") -> None:
    show("heading.html", title=text, note=note, level=1)


def notice(title: str, text: str = "", *, tone: str = "quiet", back: bool = False) -> None:
    show("notice.html", title=title, text=text, tone=tone, back=back)


def command(line: str) -> None:
    st.code(printable(line, lines=True), language=None, wrap_lines=True)
