"""Addresses. They are relative, so they hold behind a proxy too."""

import re
from urllib.parse import quote, urlencode

from tracker.history.trunk import Trunk


def link(page: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"./{page}{'?' if given else ''}{urlencode(given, quote_via=quote)}"


def web_link(address: str) -> str:
    """Empty for anything but a web address."""
    return address if re.match(r"https?://", address) else ""


def forge_link(trunk: Trunk, commit: str) -> str:
    if not web_link(trunk.web_address) or not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit):
        return ""
    word = "commits" if "//bitbucket.org/" in trunk.web_address else "commit"
    return f"{trunk.web_address}/{word}/{commit}"
