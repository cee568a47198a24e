"""Flaky cases, ranked, with bad nodes and noisy timings."""

import shlex
from collections.abc import Sequence

import streamlit as st

from tracker_dashboard import address
from tracker_dashboard.data import DashboardData
from tracker_dashboard.flaky_data import (
    FLAKY_CASES,
    FlakyCase,
    StripMark,
    all_cases,
    flakiness,
    lists_noisy_cases,
    unsteady,
)
from tracker_dashboard.listing import listing
from tracker_dashboard.rendering import show, title

_CELLS = 60


def draw(data: DashboardData) -> None:
    title("Flaky cases", "They both pass and fail on the same code. The highest failure rate comes first.")
    text = address.search_box()
    examined = listing("cases", unsteady(data, text), FLAKY_CASES, step=FLAKY_CASES)
    with st.spinner("Reading the cases' records…"):
        found = flakiness(data, text, max(len(examined.shown), FLAKY_CASES))
    show(
        "flaky.html",
        found=found,
        examined=examined,
        text=text,
        timed=lists_noisy_cases(data, text),
        measured=data.has_results(),
        known=not text or any(data.finds(text, *key) for key in all_cases(data)),
        cells=_cells,
        command=_quarantine_command,
    )


def _cells(strip: Sequence[StripMark]) -> list[tuple[str, StripMark, int]]:
    """Each cell's status, its worst mark, and its number of commits, which is several in a long strip."""
    size = 1 + (len(strip) - 1) // _CELLS if strip else 1
    cells = []
    for start in range(0, len(strip), size):
        some = strip[start : start + size]
        mark = max(some, key=lambda mark: (mark.failures > 0, mark.other_failures > 0, -mark.passes))
        if mark.failures:
            status = "flaky" if mark.passes else "new_failure"
        else:
            status = "failing" if mark.other_failures else "passed" if mark.passes else "missing"
        cells.append((status, mark, len(some)))
    return cells


def _quarantine_command(found: FlakyCase) -> str:
    verb = ["--release", found.case] if found.quarantine else ["--quarantine", found.case, "--reason", "…"]
    return shlex.join(["tracker", "flaky", *verb, "--target", found.target])
