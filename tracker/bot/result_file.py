"""The file that carries a comparison from the job that measures to the job that posts."""

import io
import json
import logging
import shlex
import time
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tracker.compare.report.as_json import comparison_document, parse_comparison
from tracker.compare.report.page import render
from tracker.decoding import decode
from tracker.errors import InputError
from tracker.github.objects import field_of
from tracker.model.comparison import Comparison
from tracker.names.commit_ids import COMMIT_ID, short_commit
from tracker.names.patterns import selection_options
from tracker.output.text import strict_json

_log = logging.getLogger(__name__)

MAX_BYTES = 64 * 1024 * 1024
_NAME_IN_ARTIFACT = "result.json"


@dataclass(frozen=True)
class ResultFile:
    pull_request: int
    started: float
    comparison: Comparison

    def with_notes(self, notes: Sequence[str]) -> "ResultFile":
        """They go before those that it has."""
        return replace(self, comparison=replace(self.comparison, notes=(*notes, *self.comparison.notes)))


def save_result_file(path: Path, result_file: ResultFile) -> None:
    extra = {"pull_request": result_file.pull_request, "started": result_file.started}
    try:
        path.write_text(strict_json(comparison_document(result_file.comparison) | extra), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def save_page_beside(path: Path, comparison: Comparison) -> None:
    """The verdict does not rest on the page, so one that cannot be written is only a warning."""
    page = path.with_name(f"{path.name}.html")
    try:
        page.write_text(render(comparison), encoding="utf-8")
    except OSError as error:
        _log.warning("Cannot write the page %s: %s.", page, error.strerror)


def load_result_file(path: Path) -> ResultFile:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return _parse(data, str(path))


def unpack_result_file(archive: bytes) -> ResultFile:
    """From a workflow's artifact. It is read in memory, so no path in it reaches the disk."""
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files, files.open(_NAME_IN_ARTIFACT) as file:
            data = file.read(MAX_BYTES + 1)
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError, OSError, EOFError):
        raise InputError(f"The artifact is no zip file of a {_NAME_IN_ARTIFACT}, or is too large.") from None
    return _parse(data, f"The artifact's {_NAME_IN_ARTIFACT}")


def _parse(data: bytes, origin: str) -> ResultFile:
    """A fork may have written it, so nothing in it may become a link or a command."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{origin} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        text = decode(data)
    except ValueError as error:
        raise InputError(f"{origin} is not JSON: {error}") from None
    found, document = parse_comparison(text, origin), json.loads(text)
    number = field_of(document, "pull_request", 0)
    sides = found.base.commit, found.head.commit
    if not (0 < number < 2**31 and all(map(COMMIT_ID.fullmatch, sides))) or found.head.snapshot:
        raise InputError(f"{origin} was not written by `tracker pr --save`.")
    selection = selection_options(None, sorted(dict(found.few_to_reproduce))) or ["--quick"]
    found = replace(
        found,
        failures=tuple(replace(failure, url="") for failure in found.failures),
        reproduce=shlex.join(["tracker", "compare", *map(short_commit, sides), *selection]),
    )
    now = time.time()
    started = field_of(document, "started", now)
    return ResultFile(number, started if 0 <= started <= now else now, found)
