"""A command's result files. Only what one run wrote counts, also where the commit has a file of that name."""

import json
from collections.abc import Sequence
from pathlib import Path

MOST_BYTES = 256 << 20
_TABLES = (".csv", ".tsv")


class ResultFiles:
    """Made before a run. A glob may match the command's inputs too, so no file goes until a run writes it."""

    def __init__(self, root: Path, patterns: Sequence[str], headers_file: Path) -> None:
        self._root, self._patterns, self._headers_file = root, patterns, headers_file
        self._earlier = {path: _stamp(path) for path in self._matching()}
        self._first_lines = {path: _first_line(path) for path in self._earlier}
        self._headers: dict[str, str] = {}  # of the removed tables, by path
        if headers_file.exists():
            self._headers = json.loads(headers_file.read_text())

    def fresh(self) -> list[Path]:
        return [path for path in self._matching() if self._earlier.get(path) != _stamp(path)]

    @property
    def may_hold_older_results(self) -> bool:
        """The run wrote to a file that was there, and may have added to it or merged with it."""
        return any(self._first_lines.get(path) for path in self.fresh())

    @property
    def are_too_large(self) -> bool:
        return sum(path.stat().st_size for path in self.fresh()) > MOST_BYTES

    def read(self) -> dict[str, bytes]:
        """A program that only adds rows relies on the header of the commit's table, and gets it back."""
        files = {}
        for path in self.fresh():
            name = str(path.relative_to(self._root))
            content, header = path.read_bytes(), self._headers.get(name, "").encode("latin-1")
            if content and not content.startswith(header.rstrip()):
                content = header + content
            files[name] = content
        return files

    def remove(self) -> None:
        """A program may append, or refuse to overwrite."""
        for path in self.fresh():
            header = self._first_lines.get(path)
            if header and path.suffix.lower() in _TABLES and _first_line(path) == header:
                self._headers[str(path.relative_to(self._root))] = header.decode("latin-1")
                draft = self._headers_file.with_suffix(".draft")  # the disk may fill
                draft.write_text(json.dumps(self._headers))
                draft.rename(self._headers_file)
            path.unlink()

    def _matching(self) -> list[Path]:
        found: dict[Path, None] = {}
        for pattern in self._patterns:
            found |= dict.fromkeys(sorted(self._root.glob(pattern)))
        return list(filter(Path.is_file, found))


def _stamp(path: Path) -> tuple[int, int, int]:
    facts = path.stat()
    return facts.st_ino, facts.st_ctime_ns, facts.st_size


def _first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(1 << 20)
