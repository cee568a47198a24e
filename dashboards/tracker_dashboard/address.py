"""Keeps a view's state in its address, so that every view can be shared."""

from collections.abc import Callable, Sequence

import streamlit as st

from tracker.errors import InputError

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


def text_box(label: str, name: str, placeholder: str, *, clears: Sequence[str] = ("page",)) -> str:
    key = f"address-{name}"
    st.session_state[key] = parameter(name)
    st.text_input(label, key=key, placeholder=placeholder, on_change=_keep, args=(name, key, clears))
    return parameter(name)


def choice(
    label: str,
    name: str,
    options: Sequence[str],
    chosen: str | None,
    words: Callable[[str], str],
    *,
    clears: Sequence[str] = (),
) -> None:
    key = f"address-{name}"
    st.session_state[key] = chosen
    st.selectbox(
        label, options, index=None, key=key, format_func=words, on_change=_keep, args=(name, key, clears)
    )


def _keep(name: str, key: str, clears: Sequence[str]) -> None:
    query = {other: value for other, value in st.query_params.items() if other not in (name, *clears)}
    value = st.session_state[key]
    st.query_params.from_dict(query | ({name: value} if value else {}))
