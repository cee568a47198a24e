"""Turns the changed results that `tracker schedule` has stored into members of incidents."""

from collections.abc import Mapping, Sequence

from tracker.history.acceptances import Acceptances
from tracker.model.changes import ResultChange, Span
from tracker.model.records import Record, ResultChanged, ResultRestored
from tracker.names.aliases import aliased
from tracker.project.trunk import Trunk


def build_result_changes(
    records: Sequence[Record], trunk: Trunk, aliases: Mapping[str, str]
) -> list[ResultChange]:
    """Less those that were accepted on their pull requests."""
    changed: dict[tuple[str, str, str], ResultChanged] = {}
    restored: dict[tuple[str, str, str], ResultRestored] = {}
    for record in records:
        if not isinstance(record, ResultChanged | ResultRestored):
            continue
        if record.commit not in trunk.positions or record.previous not in trunk.positions:
            continue  # the trunk has been rewritten
        case = aliased(record.case, aliases)
        if isinstance(record, ResultChanged):
            changed[case, record.target, record.commit] = record
        else:
            restored[case, record.target, record.changed_at] = record
    if not changed:
        return []

    acceptances = Acceptances(records, trunk.commits, aliases)
    changes = []
    for (case, target, commit), found in changed.items():
        fix = restored.get((case, target, commit))
        change = ResultChange(
            case=case,
            target=target,
            commit=commit,
            previous=found.previous,
            span=Span.between(trunk.positions[found.previous], trunk.positions[commit]),
            how=found.how,
            fixed_by=fix.commit if fix else None,
            last_bad=fix.previous if fix else None,
        )
        if not acceptances.covers_result(change):
            changes.append(change)
    return changes
