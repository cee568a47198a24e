"""Colours and signs. Every status has a sign of its own, so colour is never the only signal."""

from typing import NamedTuple

# Mid-tones, which read on both themes.
BLUE, RED, PURPLE, AMBER, GREEN, GREY = "#3b7de9", "#e0483b", "#a445c9", "#d99a06", "#1f9d68", "#87909e"
TEAL = "#0e9bb0"
LINES = (BLUE, "#e8751a", GREEN, PURPLE, TEAL, "#d6488f", "#a98b00", GREY)


class Status(NamedTuple):
    sign: str
    label: str


STATUSES = {
    "regressed": Status("▲", "regressed"),
    "new_failure": Status("✕", "new failure"),
    "failing": Status("×", "failing"),
    "flaky": Status("~", "flaky"),
    "missing": Status("?", "missing"),
    "partial": Status("◐", "partly run"),
    "improved": Status("▼", "improved"),
    "passed": Status("·", "passed"),
    "untouched": Status("=", "untouched"),
    "skipped": Status("–", "skipped"),
    "unmeasured": Status("", "not measured"),
}

THEME = {
    "theme.baseFontSize": 15,
    "theme.light.primaryColor": "#2563cf",
    "theme.light.backgroundColor": "#f7f8fa",
    "theme.light.secondaryBackgroundColor": "#eceef2",
    "theme.light.textColor": "#1b2230",
    "theme.dark.primaryColor": "#3b7de9",
    "theme.dark.backgroundColor": "#0f131a",
    "theme.dark.secondaryBackgroundColor": "#212835",
    "theme.dark.textColor": "#e6e9ef",
}
