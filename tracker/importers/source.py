"""One file being imported: its text, the user's options, and what it says about commits."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tracker.decoding import decode
from tracker.errors import InputError
from tracker.importers.names import clean_name
from tracker.model import Commit

MAX_BYTES = 512 * 2**20
MAX_DEPTH = 100
_NO_BRANCH = ("HEAD", "(detached head)", "(unknown)")


class FileError(InputError):
    """The file is at fault. Whoever opened it adds its name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class NoResults(FileError):
    """The file is sound, but has no results that we know. In a folder, that is no error."""


@dataclass(frozen=True)
class Options:
    """What the user says of the files. `units` and `better` go by name; the empty name fills any gap."""

    format: str = ""
    commit: str = ""
    target: str = ""
    name: str = ""
    inputs: int | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    better: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Source:
    path: Path
    text: str  # with \n for every kind of line end
    options: Options
    commits: dict[str, Commit] = field(default_factory=dict)
    notices: dict[str, str] = field(default_factory=dict)

    @classmethod
    def open(cls, path: Path, options: Options) -> "Source":
        try:
            with path.open("rb") as file:
                # A pipe has no size until it is read.
                data = file.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
        except OSError as error:
            raise FileError(f"cannot be read: {error.strerror}.") from None
        if data is None or len(data) > MAX_BYTES:
            raise FileError(f"is larger than the limit of {MAX_BYTES // 2**20} MiB. Split it.")
        if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"PAR1")):
            raise NoResults("is an archive, a workbook or Parquet. Unpack it, or save it as CSV.")
        try:
            text = decode(data)
        except UnicodeDecodeError as error:
            raise FileError(f"is cut off or damaged: byte {error.start} is not {error.encoding}.") from None
        text = _without_code_fence(text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", ""))
        if not text or text.isspace():
            raise FileError("is empty.")
        return cls(path, text, options)

    def notice(self, text: str, topic: str = "") -> None:
        """Only the first notice on a topic is shown."""
        self.notices.setdefault(topic or text, text)

    def describe_commit(
        self, label: str, time: float | None = None, branch: str = "", subject: str = "", author: str = ""
    ) -> None:
        branch = "" if not branch or branch in _NO_BRANCH else branch.removeprefix("refs/heads/")
        commit = self.commits.get(label)
        if commit is None:
            commit = self.commits[label] = Commit(id=label, in_git=False, branch=branch, time=time)
            if subject or author:
                commit.subject = clean_name(subject.strip().partition("\n")[0])
                commit.author = clean_name(author.partition("@")[0])
        elif branch in ("main", "master", "trunk"):  # a commit measured on its branch, and again once merged
            commit.branch = branch
        if time is not None and (commit.time is None or time < commit.time):
            commit.time = time


def _without_code_fence(text: str) -> str:
    """Keeps the fence's line, so that line numbers stay true."""
    if opening := re.match(r"\s*```\w*(?=\n)", text):
        return "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix("```")
    return text
