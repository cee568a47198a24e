"""Holds the difference between two trees against footprints. Every doubt counts as a touch."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import PurePosixPath

from tracker.footprints.table import FootprintTable
from tracker.footprints.trees import NOT_PLAIN, Tree, Trees
from tracker.model.footprints import (
    AT_IMPORT,
    IMPORTS_BY_NAME,
    LOOKS_UP_NAMES,
    Footprint,
    body_entry,
    code_entry,
    file_entry,
    folder_entry,
    incidental_entry,
    signature_entry,
    source_file_of,
)
from tracker.names.path_patterns import path_matcher
from tracker.project.revision import Revision, benchmark_matcher

ALL = -1  # of a table's cases
_PROSE = re.compile(
    r"docs?/.*|\.[^/]+(/.*)?|.*\.(md|mdx|rst|adoc|png|jpe?g|gif|svg|pdf|ipynb|html|css|cff)"
    r"|(.*/)?(README|LICEN[CS]E|NOTICE|COPYING|AUTHORS|CODEOWNERS|CHANGELOG|CONTRIBUTING)(\.txt)?",
    re.IGNORECASE,
)
NATIVE = re.compile(r".*\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hip|inc|inl|ptx|cubin|hsaco|pyx|so)(\.\d+)*")


@dataclass
class _Edit:
    """Of one Python file."""

    entries: set[str] = field(default_factory=set)
    changes_import: bool = False
    new_or_gone: set[str] = field(default_factory=set)  # names that are now bound otherwise


class Diff:
    def __init__(
        self, trees: Trees, old: Tree, new: Tree, like: Revision, installed: Collection[str]
    ) -> None:
        """`like` has the settings of both. A new module may hide one of those that are `installed`."""
        self._trees, self._old, self._new, self._like = trees, old.versions, new.versions, like
        self._installed = installed
        self.paths = sorted({path for path, _ in self._old.items() ^ self._new.items()})
        self._edit_of = cache(self._read_edit)
        self._users_in = cache(self._find_users_in)

    @cached_property
    def changes_the_files_to_list(self) -> bool:
        is_benchmark = benchmark_matcher(self._like.config, self._like.folder)
        has_other_files = any(is_benchmark(path) for path in self.paths if self._comes_or_goes(path))
        return has_other_files or bool(self._built or self._links)

    def touched(
        self, table: FootprintTable, cases: int, read: Collection[str], *, with_doubts: bool = True
    ) -> dict[str, int]:
        """Which of these cases can be touched, by the first path that can. Some case opens each of `read`.

        A doubt is a change with no sign that the case itself uses it: one to code that runs at import, to a
        file that the benchmark rewrites, or to one that native code might read unseen.
        """
        found = {}
        sweeping = list(self._built)
        if with_doubts:
            sweeping += [*self._links, *filter(NATIVE.fullmatch, self.paths)]
            sweeping += [path for path in self._data_files if file_entry(path) not in read]
        if cases and sweeping:
            return {sweeping[0]: cases}
        for path in self.paths:
            if not cases:
                break
            members = self._through_use(path, table, with_doubts=with_doubts)
            if with_doubts and cases & ~members:
                members |= self._through_imports(path, table)
            if members & cases:
                found[path] = members & cases
                cases &= ~members
        return found

    def untouched(
        self, table: FootprintTable, cases: int, read: Collection[str], *, with_doubts: bool = True
    ) -> int:
        return cases & ~sum(self.touched(table, cases, read, with_doubts=with_doubts).values())

    def edits_a_function_in(self, footprint: Footprint) -> bool:
        files = set(map(source_file_of, footprint)).intersection(self.paths)
        return any(not edit or not footprint.isdisjoint(edit.entries) for edit in map(self._edit_of, files))

    @cached_property
    def _built(self) -> list[str]:
        """The paths that the build may read."""
        config = self._like.config
        if config.build and config.build_inputs is None:
            return [path for path in self.paths if not self._is_prose(path)]
        return list(filter(path_matcher(config.build_inputs or (), self._like.folder), self.paths))

    @cached_property
    def _links(self) -> list[str]:
        """With submodules."""
        found = []
        for path in self.paths:
            if any(tree.get(path, "").startswith(NOT_PLAIN) for tree in (self._old, self._new)):
                found.append(path)
        return found

    @cached_property
    def _data_files(self) -> list[str]:
        """Those that were there before. If no case is known to open one, native code may."""
        old_files = (path for path in self.paths if path in self._old)
        return [path for path in old_files if not (path.endswith(".py") or self._is_prose(path))]

    def _is_prose(self, path: str) -> bool:
        return bool(_PROSE.fullmatch(path.removeprefix(self._like.folder)) or _PROSE.fullmatch(path))

    def _comes_or_goes(self, path: str) -> bool:
        return (path in self._old) != (path in self._new)

    def _through_use(self, path: str, table: FootprintTable, *, with_doubts: bool) -> int:
        entries = [file_entry(path), *self._folders_changed_by(path)]
        if path in table.users_by_source_file:
            edit = self._edit_of(path)
            entries += edit.entries if edit else table.entries_of_source(path)
            if path not in self._old and not with_doubts:
                entries = [entry for entry in entries if entry != body_entry(path, AT_IMPORT)]
        # An extension that is compiled at import is the case's own code all the same.
        with_doubts |= bool(NATIVE.fullmatch(path)) and file_entry(path) in table.users
        members = table.users_of(entries, with_doubts=with_doubts)
        is_incidental = incidental_entry(file_entry(path)) in table.users
        if not path.endswith(".py") and (with_doubts or not is_incidental):
            # Native code opens files unseen, and Python asks unseen whether one exists.
            file = PurePosixPath(path)
            is_sought = with_doubts and self._comes_or_goes(path) and file.suffix and not self._is_prose(path)
            members |= self._mentioning(table, (file.name, file.suffix) if is_sought else (file.name,))
        return members

    def _folders_changed_by(self, path: str) -> Iterator[str]:
        if self._comes_or_goes(path):
            for folder in map(str, PurePosixPath(path).parents):
                yield folder_entry(folder)
                if folder in self._lasting_folders:
                    return

    @cached_property
    def _lasting_folders(self) -> set[str]:
        folders = set()
        for path in self._old.keys() & self._new.keys():
            while (path := path.rpartition("/")[0]) and path not in folders:
                folders.add(path)
        return folders

    def _through_imports(self, path: str, table: FootprintTable) -> int:
        importers = table.users_by_source_file.get(path, 0)
        if importers and (edit := self._edit_of(path)):
            if edit.changes_import:
                return importers
            if edit.new_or_gone:
                users = self._mentioning(table, tuple(sorted(edit.new_or_gone)))
                looks_up = edit.new_or_gone != {"__doc__"}
                return importers & (users | table.users.get(LOOKS_UP_NAMES, 0) * looks_up)
        if path.endswith(".py") and self._comes_or_goes(path):
            return self._through_new_module(PurePosixPath(path), table)
        return 0

    def _through_new_module(self, file: PurePosixPath, table: FootprintTable) -> int:
        """Or one that is gone. An import may now succeed, fail, or find another module."""
        module = file.parent if file.stem == "__init__" else file.with_suffix("")
        is_in_package = any(str(module.parent / "__init__.py") in tree for tree in (self._old, self._new))
        if module.name in self._installed and not is_in_package:
            return ALL
        members = self._mentioning(table, (module.name or file.stem,))
        top = module.parts[0] if module.parent.parts else ""
        for source, users in table.users_by_source_file.items():
            if not top or source.startswith(f"{top}/"):
                members |= users & table.users.get(IMPORTS_BY_NAME, 0)
        return members

    def _mentioning(self, table: FootprintTable, words: tuple[str, ...]) -> int:
        """The cases for which a function ran that has one of these words."""
        sources = [
            path
            for path in table.users_by_source_file
            if not self._old.get(path, NOT_PLAIN).startswith(NOT_PLAIN)
        ]
        self._trees.texts([self._old[path] for path in sources])  # in one go
        members = 0
        for path in sources:
            entries = self._users_in(path, words)
            members |= table.users_by_source_file[path] if entries is None else table.users_of(entries)
        return members

    def _find_users_in(self, path: str, words: tuple[str, ...]) -> list[str] | None:
        [text] = self._trees.texts([self._old[path]])
        if not any(word.encode(errors="surrogateescape") in text for word in words):
            return []
        if not (outline := self._trees.outline(self._old[path])):
            return None
        return [body_entry(path, name) for name in outline.users_of(words)]

    def _read_edit(self, path: str) -> _Edit | None:
        """None where all of the file is in doubt."""
        if not (path.endswith(".py") and path in self._old and path in self._new):
            return None
        old, new = self._trees.outline(self._old[path]), self._trees.outline(self._new[path])
        if not (old and new):
            return None
        edit = _Edit(changes_import=not new.imports_as(old))
        for name in (old.bodies.keys() | new.bodies.keys()) - {AT_IMPORT}:
            if old.signatures.get(name) != new.signatures.get(name):
                edit.entries |= {signature_entry(path, name), body_entry(path, name)}
            elif old.bodies[name] != new.bodies[name]:
                edit.entries.add(body_entry(path, name))
            if (name in old.bodies) != (name in new.bodies) and "." not in name:
                edit.new_or_gone.add(name)
        if edit.entries or edit.changes_import:
            edit.entries.add(code_entry(path))
        if old.docstrings != new.docstrings:
            edit.new_or_gone.add("__doc__")
        return edit
