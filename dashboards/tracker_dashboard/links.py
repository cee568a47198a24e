"""Builds links. They are relative, so they work behind a proxy too."""

import re
from urllib.parse import quote, urlencode

from tracker.project.trunk import Trunk


def link(page: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"./{page}{'?' if given else ''}{urlencode(given, quote_via=quote)}"


def web_link(address: str) -> str:
    """Empty for anything but a web address."""
    return address if re.match(r"https?://", address) else ""


def forge_link(trunk: Trunk, commit: str) -> str:
    return trunk.commit_address(commit)
