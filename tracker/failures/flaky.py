"""The trunk's flaky cases, bad nodes and noisy timings, and quarantine by hand."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tracker.errors import InputError, suggestion
from tracker.failures.bad_nodes import BadNode, node_of
from tracker.failures.classify import CaseEvidence
from tracker.failures.noisy import NoisyCase, find_noisy
from tracker.failures.signatures import signatures_of
from tracker.failures.trunk_evidence import TrunkEvidence
from tracker.model.records import Quarantined, QuarantineDecided, QuarantineReleased
from tracker.names.patterns import matches
from tracker.project.project import Project
from tracker.project.trunk import load_trunk
from tracker.series.failure_rate import FailureRate
from tracker.series.flakes import Flake, find_flake, quarantine_reason


class StripMark(NamedTuple):
    """One commit in the row of pass and fail marks that reports show for a flaky case."""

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
    rate: FailureRate
    first_seen: str  # commits
    last_seen: str
    clean_streak: int  # commits measured since
    stopped: bool
    nodes: dict[str, int]  # failures on each
    quarantine: str  # why; empty if it is not quarantined
    strip: Sequence[StripMark]  # oldest first


@dataclass(frozen=True)
class Flakiness:
    cases: Sequence[FlakyCase]  # the highest rate first; those that have stopped, last
    nodes: Sequence[BadNode]
    noisy: Sequence[NoisyCase]


def load_flakiness(
    project: Project,
    patterns: Sequence[str] | None = None,
    targets: Collection[str] | None = None,
    *,
    among: Collection[tuple[str, ...]] | None = None,
    noisy: bool = True,
) -> Flakiness:
    """`among` examines only those cases, each with its target, and those decided on by hand."""
    trunk = load_trunk(project)
    evidence = TrunkEvidence(project.store_by_present_names, trunk, trunk.commits, targets)
    nodes = evidence.bad_nodes()
    decided = {key for key in evidence.decisions if not targets or key[1] in targets}
    failed = {(attempt.case, attempt.target) for attempt in evidence.failures}
    chosen = {key for key in failed if matches(key[0], patterns) and (among is None or key in among)}
    keys = evidence.may_be_flaky(chosen) | {key for key in decided if matches(key[0], patterns)}
    evidence_by_case = evidence.evidence_by_case(keys, nodes)
    cases = [found for key, on_trunk in evidence_by_case for found in _flaky(*key, on_trunk)]
    cases.sort(key=lambda c: (c.stopped, -c.rate.value, c.case, c.target, c.signature))
    nodes = [node for node in nodes if any(matches(case, patterns) for case in node.cases)]
    return Flakiness(cases, nodes, find_noisy(project, trunk, patterns, targets) if noisy else [])


def _flaky(case: str, target: str, on_trunk: CaseEvidence) -> list[FlakyCase]:
    tallies, found = on_trunk.tallies, []
    for signature in {name for tally in tallies for name in tally.by_signature} | set(on_trunk.decisions):
        flake = find_flake(tallies, signature)
        quarantine = quarantine_reason(tallies, signature, flake, on_trunk.decisions.get(signature))
        if flake is None and not quarantine:
            continue
        flake = flake or Flake(signature, tallies)
        failed = [attempt for tally in flake.sightings for attempt in tally.by_signature[signature]]
        counts = [tally.failures_with(signature) for tally in tallies]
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
                    StripMark(t.commit, t.passes, n, t.failures - n)
                    for t, n in zip(tallies, counts, strict=True)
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
) -> Sequence[QuarantineDecided]:
    """Quarantines or releases the case's signatures that contain `signature`. Later ones are not covered."""
    if quarantined and not reason.strip():
        raise InputError("Say why with --reason: it is shown beside every failure that this excuses.")
    trunk = load_trunk(project)
    if quarantined:
        failures = TrunkEvidence(project.store_by_present_names, trunk, trunk.commits, targets).failures
        known = {(a.case, a.target, name) for a in failures for name in signatures_of(a)}
        lacking = "has not failed on the trunk lately with an error line"
    else:
        flaky = load_flakiness(project, targets=targets).cases
        known = {(found.case, found.target, found.signature) for found in flaky if found.quarantine}
        lacking = "is not quarantined"
    signatures = sorted((target, name) for of, target, name in known if of == case)
    if not signatures:
        raise InputError(f"'{case}' {lacking}. {suggestion(case, {key[0] for key in known})}".rstrip())
    chosen = [(target, name) for target, name in signatures if signature in name]
    if not chosen:
        names = "\n  ".join(sorted({name for _, name in signatures}))
        raise InputError(f"No signature of '{case}' contains '{signature}'. It has:\n  {names}")
    kind = Quarantined if quarantined else QuarantineReleased
    tip, author = trunk.commits[-1].id, project.user_name()
    records = [kind(case, target, name, tip, author=author, reason=reason) for target, name in chosen]
    project.store.add_records(records)
    return records
