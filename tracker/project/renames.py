"""Records that cases have new names, so that their stored series and the decisions on them continue."""

import contextlib
from collections.abc import Mapping

from tracker.errors import InfraError
from tracker.model.records import CaseRenamed
from tracker.names import aliases
from tracker.project.project import Project


def record_renames(project: Project, target: str, former_names: Mapping[str, str]) -> None:
    """`former_names` has each case's former name, by its present one. A name's first rename stands."""
    present_names: dict[str, str] = {}
    for present, former in former_names.items():
        # An alias for a name that is still in use would join two cases.
        if former not in former_names:
            present_names.setdefault(former, present)
    if not present_names:
        return
    with contextlib.suppress(InfraError):  # the next run that reaches the store records them
        project.store.add_records(_new_records(project, target, present_names))
    project.aliases.read_again()


def _new_records(project: Project, target: str, present_names: Mapping[str, str]) -> list[CaseRenamed]:
    recorded = {record.former for record in project.store.records(CaseRenamed)}
    stored_as: dict[str, set[str]] = {}
    for former in present_names:
        if former not in recorded:
            stored_as[former] = aliases.former_names(former, project.aliases.configured)
    if not stored_as:
        return []
    stored = project.store.cases_with_attempts(set().union(*stored_as.values()), target)
    records = []
    for former, names in stored_as.items():
        if names & stored:
            records.append(CaseRenamed(former, present_names[former]))
    return records
