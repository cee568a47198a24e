"""Who may triage, and under which name."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from tracker.machine.hosts import is_loopback

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip")


@dataclass(frozen=True)
class Access:
    host: str  # where the server listens
    triage: bool | None = None  # None: only a visitor on this machine
    user_header: str | None = None

    def is_local(self, headers: Mapping[str, str]) -> bool:
        """A proxy connects over loopback too, but its visitors are somewhere else."""
        addresses = f"//{headers.get('Host', '')}", headers.get("Origin") or "//localhost"
        names = [self.host, *(urlsplit(address).hostname or "" for address in addresses)]
        return all(map(is_loopback, names)) and not any(headers.get(name) for name in _PROXY_HEADERS)

    def visitor(self, headers: Mapping[str, str]) -> str:
        """The visitor's name from a login proxy's header, if any."""
        name = headers.get(self.user_header, "") if self.user_header else ""
        with contextlib.suppress(UnicodeError):  # the server reads headers as Latin-1, and proxies send UTF-8
            name = name.encode("latin-1").decode()
        return name.strip()

    def refusal(self, headers: Mapping[str, str]) -> str:
        """Why this visitor may not triage; empty if they may."""
        if not (self.is_local(headers) if self.triage is None else self.triage):
            return "This dashboard is read-only."
        if self.user_header and not self.visitor(headers):
            return f"This visit is read-only, because it came without the header {self.user_header}."
        return ""
