"""The kinds of record in the store's append-only log.

A kind's first field is its key, by which the store can look it up. `kind` and the names of the other fields
are stored, so they must never change.
"""

import time
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from tracker.model.source_lines import SourceLine

OUTPUTS = "outputs"  # stands for the metric where a changed result is listed among series


@dataclass(frozen=True, kw_only=True)
class Record:
    kind: ClassVar[str]
    author: str = ""
    reason: str = ""
    time: float = field(default_factory=time.time)


class SeriesChange(NamedTuple):
    case: str
    target: str
    metric: str  # empty for a failure
    change: float | None  # after ÷ before − 1


@dataclass(frozen=True)
class RunForgotten(Record):
    kind = "forget"
    run: str


@dataclass(frozen=True)
class TrunkTip(Record):
    kind = "trunk_tip"
    commit: str
    branch: str = ""
    remote: str = ""  # a web address


@dataclass
class ImportEntry:
    """One import of one file."""

    run: str
    file: str  # a digest of its name
    content: str  # a digest of its text
    length: int
    filed_under: str  # a digest of the options that say whose results they are
    read_as: str  # a digest of the options that say what its values mean
    total: int = 0  # attempts in the file
    left_out: list[list[int]] = field(default_factory=list)  # ranges that earlier imports stored
    commit: str = ""  # of its first stored attempt
    case: str = ""
    folder: str = ""  # a digest of its folders' names
    label: str = ""  # a digest of what its path added to its cases' names
    splits: list[str] = field(default_factory=list)  # the ids of the CasesSplit that renamed its cases


@dataclass(frozen=True)
class FileImported(Record):
    kind = "import"
    run: str
    entry: ImportEntry


@dataclass(frozen=True)
class CasesSplit(Record):
    """Imported cases whose names take one more parameter. It holds while an import that used it does."""

    kind = "import_split"
    id: str
    key: str
    cases: list[str]  # digests of their names
    owner: str | None = None  # the value that keeps the plain name


@dataclass(frozen=True)
class CaseRenamed(Record):
    """Kernel Tracker itself gave a case a new name. It counts as an alias."""

    kind = "case_renamed"
    former: str
    present: str


@dataclass(frozen=True)
class ChangeChecked(Record):
    """A paired measurement of one series, between two of the trunk's commits."""

    commit: str
    previous: str
    case: str
    target: str
    metric: str


@dataclass(frozen=True)
class ChangeConfirmed(ChangeChecked):
    kind = "change_confirmed"
    lines: tuple[SourceLine, ...] = ()
    is_gain: bool = False


class ChangeRefuted(ChangeChecked):
    kind = "change_refuted"


@dataclass(frozen=True)
class ResultExamined(Record):
    """A paired comparison found that a case computes other results at `commit` than at `previous`."""

    commit: str
    previous: str
    case: str
    target: str


@dataclass(frozen=True)
class ResultChanged(ResultExamined):
    kind = "result_changed"
    how: str  # which output, where and by how much


@dataclass(frozen=True)
class ResultRestored(ResultExamined):
    """The results are again what they were before an earlier change."""

    kind = "result_restored"
    changed_at: str  # that change's commit


class TableTaken(NamedTuple):
    digest: str
    values: str  # a digest of those of the variables that its cases read


@dataclass(frozen=True)
class FootprintsTaken(Record):
    kind = "footprints"
    target: str
    run: str
    commit: str
    suites_from: str
    setting: str  # a digest, as is the next
    software: str
    files: list[str]  # every suite and script
    tables: dict[str, TableTaken]  # of those that were listed


@dataclass(frozen=True)
class FootprintTableStored(Record):
    kind = "footprint_table"
    digest: str
    table: str  # JSON, compressed, in base64


@dataclass(frozen=True)
class CasesSpared(Record):
    """A run left out the cases that a change could not touch, so their absence at the commit is no gap."""

    kind = "cases_spared"
    target: str
    run: str
    commit: str


@dataclass(frozen=True)
class CasesUntouched(Record):
    """By a comparison, so that a stored one of the same sides does not miss them."""

    kind = "cases_untouched"
    head: str
    snapshot: str  # of the head
    base: str
    target: str
    cases: dict[str, str]  # by a footprint table's digest, in hexadecimal: names would fill the store


@dataclass(frozen=True)
class CommitVisited(CasesSpared):
    """By `tracker schedule`. Of all its cases, only `cases` can have changed since `previous`."""

    kind = "commit_visited"
    previous: str
    cases: list[str]
    untouched: int
    is_in_doubt: bool  # it may touch others too, so a later commit's run must cover them


@dataclass(frozen=True)
class SkipRefuted(Record):
    """Between two commits these cases changed, though their footprints said that they could not."""

    kind = "skip_refuted"
    target: str
    commit: str
    previous: str
    cases: list[str]


@dataclass(frozen=True)
class SlowdownAccepted(Record):
    """Its series include the changed results that were accepted, under the metric `OUTPUTS`."""

    kind = "slowdown_accepted"
    pull_request: str
    head: str
    series: list[SeriesChange]
    commits: list[tuple[str, str, str]]  # id, author and title, by which a rebase is recognised
    tip: str = ""  # the trunk's, at the time


@dataclass(frozen=True)
class PullRequestMerged(Record):
    """Which trunk commits a pull request became, where their titles and parents do not tell."""

    kind = "pull_request_merged"
    pull_request: str
    commits: list[str]


@dataclass(frozen=True)
class IncidentSeen(Record):
    """Enough to find an incident again after its range has moved. With a `state`, it is a decision."""

    kind = "incident"
    id: str
    first_bad: str
    last_good: str
    incident_kind: str = field(metadata={"stored_as": "kind"})
    series: list[SeriesChange]
    state: str | None = None
    lists_all: bool = field(default=False, kw_only=True)  # or else `series` may be only the worst 100


@dataclass(frozen=True)
class IncidentPartDecided(IncidentSeen):
    """Lists every one of its series, which from now on are an incident of their own."""

    kind = "incident_part"
    part_of: str = ""


@dataclass(frozen=True)
class AlarmDecided(Record):
    kind = "alarm"
    id: str
    state: str
    shown: list[str] | None = field(default=None, kw_only=True)  # the cases that it covers; None for all


@dataclass(frozen=True)
class AlarmPartDecided(AlarmDecided):
    """Its cases are from now on an alarm of their own."""

    kind = "alarm_part"
    part_of: str
    cases: list[str]


@dataclass(frozen=True)
class QuarantineDecided(Record):
    case: str
    target: str = ""
    signature: str = ""
    tip: str = ""  # the trunk's, at the time


class Quarantined(QuarantineDecided):
    kind = "quarantine"


class QuarantineReleased(QuarantineDecided):
    kind = "release"


@dataclass(frozen=True)
class PullRequestRecord(Record):
    pull_request: str  # owner/name#number
    status: str  # the commit status's name
    head: str


@dataclass(frozen=True)
class PullRequestCompared(PullRequestRecord):
    kind = "pr_comparison"
    base: str
    started: float
    comparison: str  # JSON, compressed, in base64


@dataclass(frozen=True)
class PullRequestPosted(PullRequestRecord):
    """Its `author` is that of our comment, if there is one."""

    kind = "pr_shown"
    red: list[str]  # the keys of the findings that blocked the merge
    last_comment: int  # the newest comment's id at the time
    sizes: dict[str, float | None] = field(default_factory=dict, kw_only=True)  # of the slowdowns, by key
    left_out: list[str] = field(default_factory=list, kw_only=True)  # keys that the comment had no room for


@dataclass(frozen=True)
class PullRequestCommand(PullRequestRecord):
    kind = "pr_command"
    comment: int
    verb: str
    keys: list[str]  # the findings that it waives or accepts
    refusal: str  # why it was not carried out
    sizes: dict[str, float | None] = field(default_factory=dict, kw_only=True)  # as they were shown, by key


@dataclass(frozen=True)
class ScheduleRound(Record):
    kind = "schedule_round"
    run: str
    selection: tuple[list[str], bool]  # the patterns, and whether only the quick set ran


@dataclass(frozen=True)
class SoftwareUpgraded(Record):
    kind = "upgrade"
    commit: str  # the newest measured one at the time
    target: str
    driver: str | None = None
    torch: str | None = None
    triton: str | None = None
    python: str | None = None


@dataclass(frozen=True)
class FollowedUp(Record):
    """A question that `tracker schedule` has answered by measuring, and need not ask again."""

    kind = "inquiry"
    question: str  # a digest


@dataclass(frozen=True)
class Announced(Record):
    kind = "announced"
    id: str  # an incident's or an alarm's
