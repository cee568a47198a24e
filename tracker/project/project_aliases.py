"""The aliases in force: those of tracker.toml, and the renames that the store has recorded."""

import contextlib
from collections.abc import ItemsView, Iterator, Mapping

from tracker.errors import InfraError
from tracker.model.records import CaseRenamed
from tracker.names.aliases import aliased, whole_case
from tracker.store import Store


class ProjectAliases(Mapping[str, str]):
    """Reads the store at first use, so that a command that needs no alias does not wait for it."""

    def __init__(self, configured: Mapping[str, str], store: Store) -> None:
        self.configured: Mapping[str, str] = configured
        if isinstance(configured, ProjectAliases):
            self.configured = configured.configured
        self._store = store
        self._known: dict[str, str] | None = None

    def read_again(self) -> None:
        self._known = None

    def _entries(self) -> dict[str, str]:
        entries = self._known
        if entries is None:
            self._known = entries = self._recorded() | dict(self.configured)
        return entries

    def _recorded(self) -> dict[str, str]:
        recorded: dict[str, str] = {}
        with contextlib.suppress(InfraError):  # the command will say so itself, if it needs the store
            for record in self._store.records(CaseRenamed):
                is_undone = aliased(record.present, self.configured) == record.former
                if not is_undone:
                    recorded.setdefault(whole_case(record.former), record.present)
        return recorded

    def __getitem__(self, name: str) -> str:
        return self._entries()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    # `Mapping` supplies these two, but too slowly for thousands of cases.

    def __contains__(self, name: object) -> bool:
        return name in self._entries()

    def items(self) -> ItemsView[str, str]:
        return self._entries().items()
