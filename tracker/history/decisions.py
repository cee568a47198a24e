"""Everything that history/ writes to the store: what people, the bot and `tracker schedule` decide."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tracker.errors import InputError
from tracker.history.alarms import Alarm, alarm_id
from tracker.history.history import History, Patterns, Targets
from tracker.history.incidents import decision_record, incident_record, part_record
from tracker.history.report.incidents import decision_words
from tracker.model.changes import Change, Incident, State
from tracker.model.comparison import Bisection, Difference, Verdict
from tracker.model.facts import Commit
from tracker.model.records import (
    AlarmDecided,
    AlarmPartDecided,
    ChangeChecked,
    ChangeConfirmed,
    ChangeRefuted,
    IncidentPartDecided,
    IncidentSeen,
    SeriesChange,
    SlowdownAccepted,
    TrunkTip,
)
from tracker.names.patterns import is_chosen, matches
from tracker.store import Store
from tracker.units import format_change


def triage(
    history: History,
    id_: str,
    state: State,
    *,
    author: str,
    reason: str,
    patterns: Patterns = None,
    targets: Targets = None,
) -> Incident | Alarm:
    """Records a decision on an incident or an alarm, and returns it with the decision applied.

    A filter takes the series or cases that it matches, also from parts taken earlier. They get an id of their
    own, and the rest is left as it was.
    """
    _check(state, reason)
    found = history.find(id_)
    pieces = history.with_parts(found) if patterns or targets else [found]
    records = [record for piece in pieces if (record := _decision(piece, patterns, targets))]
    if not records:
        raise InputError(
            f"Nothing in {found.id} matches -k and --target. `tracker triage {found.id}` lists it."
        )
    if isinstance(found, Incident) and isinstance(records[0], IncidentPartDecided):
        pin(history, [found])
    decided = (replace(record, state=state.value, author=author, reason=reason) for record in records)
    history.project.store.add_records(decided)
    history.refresh()
    return history.find(found.id)


def _decision(
    found: Incident | Alarm, patterns: Patterns, targets: Targets
) -> IncidentSeen | AlarmDecided | None:
    """A record for what the filter matches, with no state yet."""
    if isinstance(found, Incident):
        members = [m for m in found.members if is_chosen(m.case, m.target, patterns, targets)]
        if len(members) == len(found.members) and not found.part_of:
            return decision_record(found)
        return part_record(found, members) if members else None
    cases = [case for case in found.cases if matches(case, patterns)]
    if (targets and found.target not in targets) or (patterns and not cases):
        return None
    if len(cases) == len(found.cases):
        return AlarmDecided(found.id, "", shown=cases)
    return AlarmPartDecided(alarm_id(found.id, *cases), "", found.part_of or found.id, cases)


def triage_as_shown(
    history: History, shown: Incident | Alarm, state: State, *, author: str, reason: str
) -> None:
    """Decides on what a page showed, which may be out of date by the time of the click."""
    _check(state, reason)
    history.refresh()
    decisions = history.find(shown.id).decisions
    if len(decisions) > len(shown.decisions):
        last = decisions[-1]
        if (last.state, last.author, last.reason) == (state, author, reason):
            return  # a second click
        raise InputError(f"Someone decided first. {decision_words(last)}")
    record = _decision(shown, None, None)
    assert record is not None
    history.project.store.add_record(replace(record, state=state.value, author=author, reason=reason))
    history.refresh()


def _check(state: State, reason: str) -> None:
    if state is State.FIXED:
        raise InputError("An incident is fixed when its results recover. Accept it, or call it noise.")
    if not reason.strip():
        raise InputError("Give a reason: the next reader will want to know why.")


def pin(history: History, incidents: Iterable[Incident]) -> None:
    """Stores the incidents' ids, so that all readers agree on them. Do it before announcing or bisecting."""
    store = history.project.store
    pinned = {record.id for record in store.records(IncidentSeen)}
    store.add_records(incident_record(i) for i in incidents if i.id not in pinned and not i.part_of)


def confirm_changes(store: Store, changes: Iterable[Change], *, author: str, reason: str) -> None:
    """A paired measurement found these too, so they are no longer provisional or blamed on a device."""
    store.add_records(_checked(ChangeConfirmed, change, author, reason) for change in changes)


def close_as_noise(store: Store, changes: Iterable[Change], *, author: str, reason: str) -> None:
    """A paired measurement did not find these. An incident that has no other changes becomes `noise`."""
    store.add_records(_checked(ChangeRefuted, change, author, reason) for change in changes)


def _checked(kind: type[ChangeChecked], change: Change, author: str, reason: str) -> ChangeChecked:
    series = change.case, change.target, change.metric
    return kind(change.commit, change.previous, *series, author=author, reason=reason)


def confirm_step(store: Store, base: str, commit: str, found: Iterable[Difference], *, author: str) -> None:
    """Records the regressions that a paired measurement found between two commits."""
    store.add_records(_confirmed(base, commit, d, author) for d in found if d.verdict is Verdict.REGRESSED)


def confirm_gain(store: Store, base: str, commit: str, found: Iterable[Difference], *, author: str) -> None:
    """Records each sure gain, even under the threshold: as a share, a fix is smaller than what it undoes."""
    store.add_records(_confirmed(base, commit, d, author) for d in found if d.significant and d.worsening < 0)


def _confirmed(base: str, commit: str, found: Difference, author: str) -> ChangeConfirmed:
    series = found.case, found.target, found.metric
    is_gain = found.worsening < 0
    reason = f"measured in pairs: {format_change(found.change)}"
    return ChangeConfirmed(commit, base, *series, found.lines, is_gain, author=author, reason=reason)


def confirm_bisection(store: Store, found: Bisection, *, author: str) -> None:
    if found.difference and found.last_good and found.first_bad:
        confirm_step(store, found.last_good.commit, found.first_bad.commit, [found.difference], author=author)


def accept_slowdown(
    store: Store,
    *,
    pull_request: int,
    head: str,
    series: Iterable[SeriesChange],
    author: str,
    reason: str,
    commits: Sequence[Commit] = (),
) -> None:
    """Once merged, these series open no incident. The PR's `commits` let a rebase be recognised."""
    listed = [(commit.id, commit.author, commit.subject) for commit in commits]
    tip = next((seen.commit for seen in reversed(store.records(TrunkTip))), "")
    store.add_record(
        SlowdownAccepted(str(pull_request), head, list(series), listed, tip, author=author, reason=reason)
    )
