"""The file that carries a comparison from the job that measures to the job that posts."""

import json
import shlex
import time
from dataclasses import dataclass, replace
from pathlib import Path

from tracker.comparison import Comparison
from tracker.decoding import decode
from tracker.errors import InputError
from tracker.github.objects import COMMIT_ID, field_of
from tracker.report.comparison_json import MAX_BYTES, comparison_document, comparison_from
from tracker.report.text import short_commit, strict_json


@dataclass(frozen=True)
class Handover:
    pull_request: int
    started: float
    comparison: Comparison


def save_handover(path: Path, handover: Handover) -> None:
    extra = {"pull_request": handover.pull_request, "started": handover.started}
    try:
        path.write_text(strict_json(comparison_document(handover.comparison) | extra), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def load_handover(path: Path) -> Handover:
    """A fork may have written it, so nothing in it may become a link or a command."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
        document = json.loads(decode(data))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    found = comparison_from(document, str(path))
    number = field_of(document, "pull_request", 0)
    sides = found.base.commit, found.head.commit
    if not (0 < number < 2**31 and all(map(COMMIT_ID.fullmatch, sides))) or found.head.snapshot:
        raise InputError(f"{path} was not written by `tracker pr --save`.")
    cases = sorted(
        {d.case for d in found.differences if d.blocks} | {f.case for f in found.failures if f.blocks}
    )
    selection = [word for case in cases for word in ("-k", case)] if 0 < len(cases) <= 5 else ["--quick"]
    found = replace(
        found,
        failures=tuple(replace(failure, url="") for failure in found.failures),
        reproduce=shlex.join(["tracker", "compare", *map(short_commit, sides), *selection]),
    )
    now = time.time()
    return Handover(number, min(now, field_of(document, "started", now)), found)
