"""One file being imported: its text, the user's options, and what it says about commits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tracker.decoding import WESTERN_ENCODINGS, text_and_encoding
from tracker.errors import InputError
from tracker.git import USUAL_BRANCHES
from tracker.importers.parsing.names import clean_name
from tracker.model.facts import Commit

MAX_BYTES = 512 * 2**20
MAX_DEPTH = 100
ROLES = ("case", "param", "value", "unit", "metric", "target", "commit", "timestamp")
_XML_DECLARATION = re.compile(rb"""(?i)\s*<\?xml[^>]*encoding=["'](?!utf)([\w-]+)""")
_NO_BRANCH = ("HEAD", "(detached head)", "(unknown)")


class FileError(InputError):
    """The file is at fault. Whoever opened it adds its name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class NoResults(FileError):
    """The file is valid, but has no results that we know. In a folder, that is no error."""


class UnknownUnit(FileError):
    """Nothing says what a value measures."""


class UnknownColumns(FileError):
    """A table's headings do not say which column has which role."""


@dataclass(frozen=True)
class Options:
    """The user's options. `units` and `better` are by name; the empty name holds the default."""

    format: str = ""
    commit: str = ""
    target: str = ""
    name: str = ""
    inputs: int | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    better: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)  # the heading for each of ROLES but `param`
    parameters: Sequence[str] = ()  # the headings for `param`

    @property
    def names_columns(self) -> bool:
        return bool(self.columns or self.parameters)


@dataclass
class InputFile:
    path: Path
    text: str  # with \n for every kind of line end
    options: Options
    folder_commit: str = ""  # what a folder's name gives, for a file that names no commit
    commits: dict[str, Commit] = field(default_factory=dict)
    notices: dict[str, str] = field(default_factory=dict)

    @classmethod
    def open(cls, path: Path, options: Options, folder_commit: str = "") -> "InputFile":
        try:
            data = _read_within_limit(path)
        except OSError as error:
            raise FileError(f"cannot be read: {error.strerror}.") from None
        if data is None:
            raise FileError(f"is larger than the limit of {MAX_BYTES // 2**20} MiB. Split it.")
        if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"PAR1")):
            raise NoResults("is an archive, a workbook or Parquet. Unpack it, or save it as CSV.")
        try:
            declared = _XML_DECLARATION.match(data)
            text, encoding = (
                text_and_encoding(data, ["utf_8", declared[1].decode()])
                if declared
                else text_and_encoding(data)
            )
        except ValueError as error:
            raise FileError(f"cannot be read: {error}") from None
        text = _without_code_fence(text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", ""))
        if not text or text.isspace():
            raise FileError("is empty.")
        file = cls(path, text, options, folder_commit)
        if encoding in WESTERN_ENCODINGS and not declared:
            file.notice(
                f"is not valid UTF-8, so it was read as {encoding}. If that garbles a name or a unit, "
                "as in Âµs, save the file as UTF-8 and `tracker forget` this run."
            )
        return file

    @property
    def has_commit_elsewhere(self) -> bool:
        return bool(self.options.commit or self.folder_commit)

    def notice(self, text: str, topic: str = "") -> None:
        """Only the first notice on a topic is shown."""
        self.notices.setdefault(topic or text, text)

    def describe_commit(
        self, label: str, time: float | None = None, branch: str = "", title: str = "", author: str = ""
    ) -> None:
        branch = "" if not branch or branch in _NO_BRANCH else branch.removeprefix("refs/heads/")
        commit = self.commits.get(label)
        if commit is None:
            commit = self.commits[label] = Commit(id=label, in_git=False, branch=branch, time=time)
            if title or author:
                commit.subject = clean_name(title.strip().partition("\n")[0])
                commit.author = clean_name(author.partition("@")[0])
        elif branch in USUAL_BRANCHES:  # a commit measured on its branch, and again once merged
            commit.branch = branch
        if time is not None and (commit.time is None or time < commit.time):
            commit.time = time


def _read_within_limit(path: Path) -> bytes | None:
    """In pieces: a pipe has no size until it is read, and one large read would allocate the whole limit."""
    if path.stat().st_size > MAX_BYTES:
        return None
    pieces, size = [], 0
    with path.open("rb") as stream:
        while piece := stream.read(2**20):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_BYTES:
                return None
    return b"".join(pieces)


def _without_code_fence(text: str) -> str:
    """Keeps the fence's line, so that line numbers stay true."""
    if opening := re.match(r"\s*```\w*(?=\n)", text):
        return "\n" * opening[0].count("\n") + text[opening.end() :].rstrip().removesuffix("```")
    return text
