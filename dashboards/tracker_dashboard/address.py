"""Keeps a view's state in its address, so that every view can be shared.

Streamlit's `bind="query-params"` does not fit. It puts a list's labels in the address in place of commit ids,
and it drops `q` when Back leads from one page with a search box to another.
"""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

import streamlit as st

from tracker.errors import InputError
from tracker_dashboard.scales import is_wide

_LONGEST = 2000


def parameter(name: str, default: str = "") -> str:
    value = st.query_params.get(name, default)
    if len(value) > _LONGEST:
        raise InputError(f"The link's '{name}' is longer than {_LONGEST:,} characters.")
    return value


def number(name: str, default: int) -> int:
    value = parameter(name, str(default))
    if not (value.isascii() and value.isdecimal() and len(value) < 10 and int(value)):
        raise InputError(f"The link's '{name}' must be a whole number from 1, not '{value}'.")
    return int(value)


def one_of(name: str, offered: Sequence[str]) -> str:
    """Empty if the link does not say."""
    if (value := parameter(name)) and value not in offered:
        raise InputError(f"The link's '{name}' is one of {', '.join(dict.fromkeys(offered))}; not '{value}'.")
    return value


def is_logarithmic(levels: Sequence[float], *, can_log: bool) -> bool:
    """The link's scale, or else the one that suits the levels."""
    scale = one_of("scale", ["linear", "log"])
    return can_log and (scale == "log" or (not scale and is_wide(levels)))


def here(**changes: object) -> str:
    """A link to this view with some of its parameters changed. None removes one."""
    query = {name: value for name, value in {**st.query_params, **changes}.items() if value is not None}
    return f"?{urlencode(query, quote_via=quote)}"


def search_box(label: str = "Search") -> str:
    """The same on every page: see `has_words`."""
    return _text_box(label, "q", "Words of a case, target or metric; * is a wildcard")


def _text_box(label: str, name: str, placeholder: str) -> str:
    st.text_input(label, placeholder=placeholder, **_bound(name, parameter(name), clears=["page"]))
    return parameter(name)


def choice(
    label: str,
    name: str,
    labels: Mapping[str, str],
    chosen: str | None,
    *,
    clears: Sequence[str] = (),
    placeholder: str | None = None,
) -> None:
    st.selectbox(
        label, list(labels), None, labels.__getitem__, placeholder=placeholder, **_bound(name, chosen, clears)
    )


def _bound(name: str, value: str | None, clears: Sequence[str]) -> dict[str, Any]:
    """The arguments that make a widget show `value`, and write its changes to the address."""
    key = f"address-{name}"
    st.session_state[key] = value

    def write_address() -> None:
        query = {other: text for other, text in st.query_params.items() if other not in (name, *clears)}
        st.query_params.from_dict(query | ({name: st.session_state[key]} if st.session_state[key] else {}))

    return {"key": key, "on_change": write_address}
