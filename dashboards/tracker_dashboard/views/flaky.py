"""Flaky cases, ranked, with bad nodes and noisy timings."""

import contextlib
import shlex
import threading
from collections.abc import Sequence

import streamlit as st

from tracker.errors import TrackerError
from tracker.history.flaky import Flakiness, FlakyCase, Mark, load_flakiness
from tracker_dashboard import address
from tracker_dashboard.rendering import show, title
from tracker_dashboard.site import Site

_CASES = 20
_CELLS = 60
_TIMED_CASES = 2000  # with more, finding the noisy ones reads too many attempts


def draw(site: Site) -> None:
    title("Flaky cases", "They both pass and fail on the same code. The highest failure rate comes first.")
    text = address.text_box("Search", "q", "Part of a case's name; * is a wildcard")
    with st.spinner("Reading the cases' records…"):
        found = _flakiness(site, text)
    show(
        "flaky.html",
        trunk=site.history.trunk,
        found=found,
        text=text,
        timed=site.count_cases(text) <= _TIMED_CASES,
        measured=site.history.has_results(),
        cells=_cells,
        command=_quarantine_command,
    )


def prefetch(site: Site) -> None:
    """In a large store this page takes seconds, so it is worked out while a visitor reads another."""
    if not site.knows("flaky", "") and not site.is_busy("flaky"):
        threading.Thread(target=_prefetch, args=[site], daemon=True).start()


def _prefetch(site: Site) -> None:
    with contextlib.suppress(TrackerError):  # the page itself will report it
        _flakiness(site, "")


def _flakiness(site: Site, text: str) -> Flakiness:
    noisy = site.count_cases(text) <= _TIMED_CASES
    return site.remember_slow(
        lambda: load_flakiness(site.project, [text] if text else None, limit=_CASES, noisy=noisy),
        "flaky",
        text,
    )


def _cells(strip: Sequence[Mark]) -> list[tuple[str, Mark, int]]:
    """A status, the mark that gives it, and a count of commits: a long strip has several to a cell."""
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
