"""Keeps a commit from being blamed for the chance of a tuner that could not be pinned.

Where a case has changed, runs other GPU code, and runs no function that was edited, each side is compiled
once more, with empty caches. If a side then differs from itself, the change says nothing about the commit.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tracker.cluster.remote_device import RemoteDevice
from tracker.compare.samples import Quantity, samples_of, values_of
from tracker.compare.sequential import CasePair, CaseSide, measure
from tracker.config import Config
from tracker.model.comparison import Comparison, Difference, Verdict
from tracker.model.work import FirstLook
from tracker.project.revision import Revision

_SIDES = ("base", "head")


def compile_afresh(device: RemoteDevice, pairs: Sequence[CasePair], config: Config) -> None:
    """Of those that need it, each side gets one attempt."""
    revisions: dict[Revision, Revision] = {}
    again: list[tuple[CasePair, list[CaseSide]]] = []
    for pair in pairs:
        if not pair.afresh and _is_unexplained(pair, device.target, config):
            for side in pair.sides:
                revisions.setdefault(side.revision, side.revision.compiled_afresh())
            again.append((pair, [CaseSide(revisions[side.revision], side.case) for side in pair.sides]))
    if scripts := sorted({pair.case.file for pair, _ in again if pair.case.call}):
        device.pass_scripts(list(revisions.values()), scripts, FirstLook.NONE)
    measure(device, [(side, 1) for _, sides in again for side in sides])
    for pair, sides in again:
        pair.afresh = sides


def _is_unexplained(pair: CasePair, target: str, config: Config) -> bool:
    base, head = pair.base, pair.head
    if not (base and head):
        return False
    before, after = _codes(base), _codes(head)
    if not (before and after) or before == after:
        return False
    if pair.has_edited_function or base.revision.environment != head.revision.environment:
        return False
    all_samples = samples_of(base.attempts, head.attempts, target, config).values()
    return any(samples.gates and samples.matters for samples in all_samples)


def _codes(side: CaseSide) -> set[str]:
    """The fingerprints that are known."""
    return {attempt.facts.fingerprint for attempt in side.passes} - {""}


def with_unrepeatable(comparison: Comparison, pairs: Mapping[str, Sequence[CasePair]]) -> Comparison:
    """`pairs` are by target."""
    unrepeatable = {}
    for target, of_target in pairs.items():
        for pair in of_target:
            if _differing_sides(pair):
                unrepeatable[pair.case.name, target] = pair
    differences = []
    for difference in comparison.differences:
        found = unrepeatable.get((difference.case, difference.target))
        differences.append(_unblamed(difference, found) if found else difference)
    return replace(comparison, differences=tuple(differences))


def _differing_sides(pair: CasePair) -> list[str]:
    differing = []
    for name, side, again in zip(_SIDES, pair.sides, pair.afresh, strict=False):
        if len(_codes(side) | _codes(again)) > 1:
            differing.append(name)
    return differing


def _unblamed(difference: Difference, pair: CasePair) -> Difference:
    if difference.metric == "error":  # lost accuracy is never excused
        return difference
    if difference.verdict is Verdict.UNCHANGED:
        return replace(difference, significant=False)
    sides = " and the ".join(_differing_sides(pair))
    note = f"Its tuning is not repeatable: compiled afresh, the {sides} ran other GPU code than before."
    stays_worse = difference.gates and _stays_worse(difference, pair)
    if stays_worse:
        note += " The head was worse each time."
    return replace(
        difference, verdict=Verdict.INCONCLUSIVE, significant=False, probable=stays_worse, note=note, why=()
    )


def _stays_worse(difference: Difference, pair: CasePair) -> bool:
    """Whether each compilation of the head is worse than each of the base. Then chance earns no pass."""
    if not (difference.is_worse and difference.base and difference.head):
        return False
    quantity = Quantity(difference.metric, difference.timer, difference.unit, difference.better)
    bases, heads = [difference.base], [difference.head]
    for values, again in zip((bases, heads), pair.afresh, strict=True):
        values += [value for _, value in values_of(again.attempts).get(quantity, ()) if value > 0]
    changes = (head / base - 1 for base, head in itertools.product(bases, heads))
    return all(replace(difference, change=change).is_worse for change in changes)
