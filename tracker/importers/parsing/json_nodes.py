"""Reads other tools' JSON leniently, and keeps each value's position so that an error can give its line.

msgspec's parser gives no lines, and refuses the NaN and raw control characters that these tools write.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tracker.importers.parsing.input_file import MAX_DEPTH, FileError
from tracker.importers.parsing.names import clean_text

_DECODER = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"(?:[\s,;:]|//[^\n]*)*+")
_START = re.compile(r"(?:\s|//[^\n]*)*+(?:window\.BENCHMARK_DATA\s*=\s*|(?=\{|\[\s*(?:[\[\]{\"\d]|\Z)))")


@dataclass(slots=True)
class JsonNode:
    """A value that may be absent. Asking it for a type that it lacks raises a FileError."""

    value: Any
    document: str
    start: int  # of the top-level value that holds this one
    path: tuple[str | int, ...] = ()

    def __getitem__(self, key: str) -> "JsonNode":
        return self._child(key, self._expect(dict, "an object", {}).get(key))

    def has(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and all(key in self.value for key in keys)

    def entries(self) -> list["JsonNode"]:
        return [self._child(*entry) for entry in enumerate(self._expect(list, "a list", []))]

    def fields(self) -> Iterator[tuple[str, "JsonNode"]]:
        return ((key, self._child(key, value)) for key, value in self._expect(dict, "an object", {}).items())

    def text(self) -> str:
        value = self._expect(str | int | float, "text", "")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return clean_text(value) if isinstance(value, str) else json.dumps(value)

    def name(self) -> str:
        if text := self.text():
            return text
        raise self.error("is missing or empty.")

    def flag(self) -> bool:
        return self.text().lower() in ("true", "1", "yes")

    def number(self) -> float | None:
        """None where the value is null or absent. Some tools write their numbers as text."""
        if self.value is None:
            return None
        try:
            return float(self._expect(str | int | float, "a number", None))
        except (ValueError, OverflowError):
            raise self.error(f"must be a number, not {self.value!r:.60}.") from None

    def number_or_text(self) -> float | str | None:
        try:
            return None if self.value is None else float(self.value)
        except (ValueError, TypeError, OverflowError):
            return self.text()

    def error(self, cause: str) -> FileError:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step:.200}" for step in self.path)
        return FileError(f"{place.removeprefix('.') or 'the record'} {cause}", self.line())

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this value's line to an error that has none."""
        try:
            yield
        except FileError as error:
            error.line = error.line or self.line()
            raise

    def line(self) -> int:
        """Walks the text again, which only an error needs."""
        position = self.start
        for step in self.path:
            found = next((start for key, start in _members(self.document, position) if key == step), None)
            if found is None:
                break
            position = found
        return self.document.count("\n", 0, position) + 1

    def _child(self, key: str | int, value: Any) -> "JsonNode":
        return JsonNode(value, self.document, self.start, (*self.path, key))

    def _expect(self, kind: Any, described: str, absent: Any) -> Any:
        if self.value is None:
            return absent
        if not isinstance(self.value, kind):
            raise self.error(f"must be {described}, not {self.value!r:.60}.")
        return self.value


def is_json(text: str) -> bool:
    return bool(_START.match(text))


def parse_json(text: str) -> list[JsonNode]:
    """The top-level values: several for JSON Lines. The assignment in a data.js is skipped, not run."""
    start = _START.match(text)
    position, nodes = start.end() if start else 0, []
    while (position := _skip(text, position)) < len(text):
        try:
            value, end = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            cut_off = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
            cause = "the file is cut off" if cut_off else f"{error.msg.lower()}, at column {error.colno}"
            if re.match(r",\s*[\]}]", text[max(text.rfind(",", 0, error.pos + 1), 0) : error.pos + 2]):
                cause = "a comma follows the last item"
            raise FileError(f"not valid JSON: {cause}.", error.lineno) from None
        except RecursionError:
            raise _too_deep(text, position) from None
        except ValueError:
            raise FileError("not valid JSON: a number has thousands of digits.") from None
        if _is_too_deep(value):
            raise _too_deep(text, position)
        nodes.append(JsonNode(value, text, position))
        position = end
    return nodes


def records(nodes: list[JsonNode]) -> Iterator[JsonNode]:
    """The objects of a file that holds one, a list of them, or lines of either."""
    for node in nodes:
        yield from node.entries() if isinstance(node.value, list) else [node]


def has_benchmarks(nodes: list[JsonNode], marker: str, entry_marker: str) -> bool:
    """Whether the file has a `benchmarks` list, and the key `marker` or an entry with `entry_marker`."""
    listed = nodes[0].has("benchmarks") and isinstance(nodes[0]["benchmarks"].value, list)
    return listed and (
        nodes[0].has(marker) or any(e.has(entry_marker) for e in nodes[0]["benchmarks"].entries())
    )


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = []
        for item in containers:
            level += item.values() if isinstance(item, dict) else item
    return True


def _too_deep(text: str, position: int) -> FileError:
    return FileError(
        f"nested deeper than the limit of {MAX_DEPTH} levels.", text.count("\n", 0, position) + 1
    )


def _skip(text: str, position: int) -> int:
    gap = _BETWEEN.match(text, position)
    return gap.end() if gap else position


def _members(text: str, position: int) -> Iterator[tuple[str | int, int]]:
    """The key and offset of each value in the object or list that starts at `position`."""
    opening, index = text[position], 0
    position += 1
    while opening in "{[" and text[position := _skip(text, position)] not in "}]":
        key: str | int = index
        if opening == "{":
            key, position = _DECODER.raw_decode(text, position)
            position = _skip(text, position)
        yield key, position
        position, index = _DECODER.raw_decode(text, position)[1], index + 1
