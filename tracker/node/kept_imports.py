"""Remembers the installed modules that a suite or script imports, so that the next run can preload them."""

import contextlib
import secrets
import time
from collections.abc import Iterable
from pathlib import Path

from tracker.machine.cache_folder import cache_folder
from tracker.model.work import CheckoutSpec
from tracker.names.digests import digest_of

# A process that inherits a module cannot tell whether it still needs it. So a list is learnt anew.
_KEPT_SECONDS = 7 * 86_400


class KeptImports:
    """For all of a project's commits. A wrong list costs only time: workers check what they inherit."""

    def __init__(self, spec: CheckoutSpec) -> None:
        self._project = spec.working_tree, spec.folder, spec.environment.python, spec.environment.variables

    def common_to(self, suites: Iterable[str]) -> list[str]:
        """Those that all of them import, as far as is known."""
        known = [modules for modules in map(self._recall, suites) if modules is not None]
        if not known:
            return []
        common = set(known[0]).intersection(*known)
        return [name for name in known[0] if name in common]

    def note(self, suite: str, imported: list[str], inherited: list[str]) -> None:
        earlier, modules = self._recall(suite), inherited + imported
        if earlier == modules or (inherited and earlier is not None):
            return
        path = self._path(suite)
        draft = path.with_suffix(f".{secrets.token_hex(4)}")  # another device may be reading
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text("\n".join(modules), errors="replace")
            draft.rename(path)

    def _recall(self, suite: str) -> list[str] | None:
        path = self._path(suite)
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime < _KEPT_SECONDS:
                return path.read_text(errors="replace").split()
        return None

    def _path(self, suite: str) -> Path:
        return cache_folder() / "imports" / digest_of((self._project, suite), 20)
