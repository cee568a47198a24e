"""What people, the bot and the scheduler have decided about changes, as appended records."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tracker.analysis.aliases import aliased
from tracker.analysis.changes import Change
from tracker.comparison import Bisection, Difference, Verdict
from tracker.model import Commit, Record
from tracker.store import Store
from tracker.units import format_change

CONFIRMED = "change_confirmed"  # subject: the commit; data: previous, case, target, metric
REFUTED = "change_refuted"  # the same
ACCEPTED = "slowdown_accepted"  # subject: a pull request's number; data: head, series, commits
MERGED = "pull_request_merged"  # subject: a pull request's number; data: commits
INCIDENT = "incident"  # subject: its id; data: what identifies it, and its state if this is a decision
ALARM = "alarm"  # subject: its id; data: state
KINDS = (CONFIRMED, REFUTED, ACCEPTED, MERGED, INCIDENT, ALARM)

_PULL_REQUEST = re.compile(r"^Merge pull request #(\d+)\b|\(#(\d+)\)\s*$")
_CLEARLY_LARGER = 1.5  # times the accepted size, beyond the metric's threshold

SeriesName = tuple[str, str, str]  # case, target, metric


@dataclass(frozen=True)
class AcceptedSeries:
    case: str
    target: str
    metric: str
    change: float | None  # head ÷ base − 1


def confirm_changes(store: Store, changes: Iterable[Change], *, author: str, reason: str) -> None:
    """A paired measurement found these too: they are no longer provisional, nor put down to a card."""
    store.add_records(_verdict(CONFIRMED, own.previous, own.commit, own, author, reason) for own in changes)


def confirm_step(store: Store, base: str, commit: str, found: Iterable[Difference], *, author: str) -> None:
    """The same, for the regressions that a paired measurement found between two commits."""
    store.add_records(
        _verdict(CONFIRMED, base, commit, own, author, f"measured in pairs: {format_change(own.change)}")
        for own in found
        if own.verdict is Verdict.REGRESSED
    )


def confirm_bisection(store: Store, found: Bisection, *, author: str) -> None:
    if found.difference and found.last_good and found.first_bad:
        confirm_step(store, found.last_good.commit, found.first_bad.commit, [found.difference], author=author)


def close_as_noise(store: Store, changes: Iterable[Change], *, author: str, reason: str) -> None:
    """A paired measurement did not find these. An incident that has no others becomes `noise`."""
    store.add_records(_verdict(REFUTED, own.previous, own.commit, own, author, reason) for own in changes)


def _verdict(
    kind: str, previous: str, commit: str, series: Change | Difference, author: str, reason: str
) -> Record:
    data = {"previous": previous, "case": series.case, "target": series.target, "metric": series.metric}
    return Record(kind=kind, subject=commit, author=author, reason=reason, data=data)


def accept_slowdown(
    store: Store,
    *,
    pull_request: int,
    head: str,
    series: Iterable[AcceptedSeries],
    author: str,
    reason: str,
    commits: Sequence[Commit] = (),
) -> None:
    """The trunk opens no incident for these, once merged. With the PR's `commits`, a rebase is recognised."""
    data = {
        "head": head,
        "series": json.dumps([[s.case, s.target, s.metric, s.change] for s in series]),
        "commits": json.dumps([[commit.id, commit.author, commit.subject] for commit in commits]),
    }
    store.add_record(
        Record(kind=ACCEPTED, subject=str(pull_request), author=author, reason=reason, data=data)
    )


def link_merge(store: Store, pull_request: int, commits: Sequence[str]) -> None:
    """Says which trunk commits a pull request became, where their subjects and parents do not."""
    store.add_record(
        Record(kind=MERGED, subject=str(pull_request), data={"commits": json.dumps(list(commits))})
    )


def clearly_larger(change: float | None, accepted: float | None, threshold: float) -> bool:
    if change is None or accepted is None:
        return change is None and accepted is not None
    size, allowed = (abs(math.log(max(1 + value, 1e-9))) for value in (change, accepted))
    return size > _CLEARLY_LARGER * allowed + threshold


class Acceptances:
    """Accepted slowdowns, by the place on the trunk where their pull request landed."""

    def __init__(
        self, records: Sequence[Record], trunk: Sequence[Commit], aliases: Mapping[str, str]
    ) -> None:
        accepted = [record for record in records if record.kind == ACCEPTED]
        places: dict[object, list[int]] = {}
        for place, commit in enumerate(trunk if accepted else ()):
            named = _PULL_REQUEST.search(commit.subject)
            number = [f"#{named[1] or named[2]}"] if named else []
            for key in (commit.id, *commit.parents[1:], (commit.author, commit.subject), *number):
                places.setdefault(key, []).append(place)
        links: dict[str, list[str]] = {}
        for record in records:
            if record.kind == MERGED:
                links.setdefault(record.subject, []).extend(json.loads(record.data["commits"]))

        self._by_benchmark: dict[SeriesName, list[tuple[set[int], dict[str, float | None], Record]]] = {}
        for record in reversed(accepted):
            own = json.loads(record.data["commits"])
            keys = [
                f"#{record.subject}",
                record.data["head"],
                *links.get(record.subject, ()),
                *(c[0] for c in own),
            ]
            landed = {place for key in keys for place in places.get(key, ())}
            # A rebase keeps only the author and subject, which an older commit may share.
            rebased = (place for _, *key in own for place in places.get(tuple(key), ()))
            landed.update(place for place in rebased if (trunk[place].time or 0) >= record.time - 1)
            sizes: dict[SeriesName, dict[str, float | None]] = {}
            for old_name, target, metric, size in json.loads(record.data["series"]):
                case = aliased(old_name, aliases)
                sizes.setdefault((case.partition("[")[0], target, metric), {})[case] = size
            for benchmark, by_case in sizes.items():
                self._by_benchmark.setdefault(benchmark, []).append((landed, by_case, record))

    def covering(self, change: Change) -> Record | None:
        """A shape that the PR's comparison could not judge goes with the rest of its benchmark."""
        benchmark = change.case.partition("[")[0], change.target, change.metric
        for landed, sizes, record in self._by_benchmark.get(benchmark, ()):
            allowed = [sizes[change.case]] if change.case in sizes else sizes.values()
            if any(change.reach.holds(place) for place in landed) and any(
                not clearly_larger(change.change, size, change.threshold) for size in allowed
            ):
                return record
        return None
