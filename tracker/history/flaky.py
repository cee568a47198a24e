"""The trunk's flaky cases, bad nodes and noisy timings, and quarantine by hand."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tracker.analysis.failure_classes import Background
from tracker.analysis.flakes import Flake, find_flake, quarantine_reason
from tracker.analysis.nodes import BadNode, node_of
from tracker.analysis.rates import Rate
from tracker.analysis.signatures import signatures_of
from tracker.errors import InputError, suggestion
from tracker.history.failure_record import QUARANTINE, RELEASE, FailureRecord
from tracker.history.noisy import NoisyCase, find_noisy
from tracker.history.project import Project
from tracker.history.trunk import load_trunk
from tracker.model import Record
from tracker.patterns import matches


class Mark(NamedTuple):
    """One commit of a pass/fail strip."""

    commit: str
    passes: int
    failures: int  # with this signature
    other_failures: int


@dataclass(frozen=True, kw_only=True)
class FlakyCase:
    """One signature of one case. Bad nodes are left out, and only `strip` shows breakages."""

    case: str
    target: str
    signature: str
    message: str
    rate: Rate
    first_seen: str  # commits
    last_seen: str
    clean_streak: int  # commits measured since
    stopped: bool
    nodes: dict[str, int]  # failures on each
    quarantine: str  # why; empty if it is not quarantined
    strip: Sequence[Mark]  # oldest first


@dataclass(frozen=True)
class Flakiness:
    cases: Sequence[FlakyCase]  # the highest rate first; those that have stopped, last
    nodes: Sequence[BadNode]
    noisy: Sequence[NoisyCase]
    omitted: int = 0  # cases that failed, and that a limit left unexamined


def load_flakiness(
    project: Project,
    patterns: Sequence[str] | None = None,
    targets: Collection[str] | None = None,
    *,
    limit: int | None = None,
    noisy: bool = True,
) -> Flakiness:
    """`limit` examines only the cases that failed at the most commits, and those decided on by hand."""
    trunk = load_trunk(project)
    record = FailureRecord(project.store, trunk, trunk.commits, targets)
    nodes = record.bad_nodes()
    decided = {key for key in record.decisions if not targets or key[1] in targets}
    failed = [key for key in record.most_failing() if matches(key[0], patterns)]
    chosen = set(failed[:limit])
    keys = record.may_be_flaky(chosen) | {key for key in decided if matches(key[0], patterns)}
    backgrounds = record.backgrounds(keys, nodes)
    cases = [found for key, background in backgrounds for found in _flaky(*key, background)]
    cases.sort(key=lambda c: (c.stopped, -c.rate.value, c.case, c.target, c.signature))
    nodes = [node for node in nodes if any(matches(case, patterns) for case in node.cases)]
    omitted = len(set(failed) - chosen - keys)
    return Flakiness(cases, nodes, find_noisy(project, trunk, patterns, targets) if noisy else [], omitted)


def _flaky(case: str, target: str, background: Background) -> list[FlakyCase]:
    tallies, found = background.tallies, []
    for signature in {name for tally in tallies for name in tally.by_signature} | set(background.decisions):
        flake = find_flake(tallies, signature)
        quarantine = quarantine_reason(tallies, signature, flake, background.decisions.get(signature))
        if flake is None and not quarantine:
            continue
        flake = flake or Flake(signature, tallies)
        failed = [attempt for tally in flake.sightings for attempt in tally.by_signature[signature]]
        own = [tally.failures_with(signature) for tally in tallies]
        found.append(
            FlakyCase(
                case=case,
                target=target,
                signature=signature,
                message=failed[-1].message if failed else "",
                rate=flake.rate,
                first_seen=failed[0].commit if failed else "",
                last_seen=failed[-1].commit if failed else "",
                clean_streak=flake.clean_streak,
                stopped=flake.stopped and not quarantine,
                nodes=dict(Counter(filter(None, map(node_of, failed))).most_common()),
                quarantine=quarantine,
                strip=[
                    Mark(t.commit, t.passes, n, t.failures - n) for t, n in zip(tallies, own, strict=True)
                ],
            )
        )
    return found


def set_quarantine(
    project: Project,
    case: str,
    *,
    quarantined: bool,
    reason: str,
    targets: Collection[str] | None = None,
    signature: str = "",
) -> list[Record]:
    """Quarantines or releases the case's signatures that contain `signature`. Later ones are not covered."""
    if quarantined and not reason.strip():
        raise InputError("Say why with --reason: it is shown beside every failure that this excuses.")
    trunk = load_trunk(project)
    if quarantined:
        failures = FailureRecord(project.store, trunk, trunk.commits, targets).failures
        known = {(a.case, a.target, name) for a in failures for name in signatures_of(a)}
        lacking = "has not failed on the trunk lately with an error line"
    else:
        flaky = load_flakiness(project, targets=targets).cases
        known = {(found.case, found.target, found.signature) for found in flaky if found.quarantine}
        lacking = "is not quarantined"
    own = sorted((target, name) for of, target, name in known if of == case)
    if not own:
        raise InputError(f"'{case}' {lacking}. {suggestion(case, {key[0] for key in known})}".rstrip())
    chosen = [(target, name) for target, name in own if signature in name]
    if not chosen:
        names = "\n  ".join(sorted({name for _, name in own}))
        raise InputError(f"No signature of '{case}' contains '{signature}'. It has:\n  {names}")
    records = [
        Record(
            kind=QUARANTINE if quarantined else RELEASE,
            subject=case,
            author=project.user_name(),
            reason=reason,
            data={"target": target, "signature": name, "tip": trunk.commits[-1].id},
        )
        for target, name in chosen
    ]
    for record in records:
        project.store.add_record(record)
    return records
