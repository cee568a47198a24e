"""`--artifacts`: for each changed case, both sides' traces and assembly, and how the assembly differs."""

import difflib
import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from tracker.cluster.remote_device import RemoteDevice
from tracker.compare.sequential import CasePair
from tracker.errors import InputError
from tracker.measure.session import Session
from tracker.model.comparison import Comparison, Verdict
from tracker.units import counted

_log = logging.getLogger(__name__)
_ASSEMBLY = ("ptx", "sass", "amdgcn")
_CASES_AT_ONCE = 8  # their texts travel in one answer
_LONGEST_NAME = 150


def check_artifacts_folder(folder: Path) -> None:
    if not folder.exists():  # or its files would make the working tree dirty
        _write(folder / ".gitignore", "*\n")
    _write(folder / ".writable", "")
    (folder / ".writable").unlink()


def write_artifacts(
    session: Session, pairs: Mapping[str, Sequence[CasePair]], comparison: Comparison, folder: Path
) -> None:
    """A case has changed if its GPU code has, or a blocking metric surely or probably has."""
    changed = {
        (difference.case, difference.target)
        for difference in comparison.differences
        if difference.same_code is False
        or difference.withholds_pass
        or (difference.gates and difference.verdict in (Verdict.REGRESSED, Verdict.IMPROVED))
    }
    count = 0
    for target, of_target in pairs.items():
        chosen = [
            pair
            for pair in of_target
            if (pair.case.name, target) in changed and len(pair.sides) == 2 and not pair.case.command
        ]
        for first in range(0, len(chosen), _CASES_AT_ONCE):
            some = chosen[first : first + _CASES_AT_ONCE]
            sides = [(side.revision, side.case) for pair in some for side in pair.sides]
            texts = session.ask(target, partial(RemoteDevice.collect_evidence, cases=sides))
            for pair, base, head in zip(some, texts[::2], texts[1::2], strict=True):
                _write_case(folder / _file_name(target) / _file_name(pair.case.name), base, head)
        count += len(chosen)
    _log.info("Wrote the artifacts of %s to %s.", counted(count, "changed case"), folder)


def _write_case(folder: Path, base: Mapping[str, str], head: Mapping[str, str]) -> None:
    for side, texts in (("base", base), ("head", head)):
        for kind, text in texts.items():
            _write(folder / f"{side}.{_file_name(kind)}", text)
    for kind in filter((base.keys() | head.keys()).__contains__, _ASSEMBLY):
        old, new = (texts.get(kind, "").splitlines(keepends=True) for texts in (base, head))
        _write(
            folder / f"{kind}.diff", "".join(difflib.unified_diff(old, new, f"base.{kind}", f"head.{kind}"))
        )


def _file_name(name: str) -> str:
    """Only marks that every file system and CI service takes. A hash keeps other names apart."""
    safe = re.sub(r"[^\w.,=\[\]-]|^\.", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent}: {error.strerror}.") from None
