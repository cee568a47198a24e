"""Tells the pull request that merged a confirmed culprit, once."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Collection, Sequence

from tracker.github.api import GitHub
from tracker.github.client import GitHubError
from tracker.github.comments import Comments
from tracker.github.objects import PullRequest
from tracker.history.decisions import pin
from tracker.history.history import History
from tracker.history.incident_lines import incident_lines
from tracker.history.report.incidents import incident_headline, incident_notes, next_command
from tracker.model.changes import Incident
from tracker.model.records import Announced
from tracker.names.commit_ids import short_commit
from tracker.nightly.notify import confirmed_incidents
from tracker.output.markdown import code, escape
from tracker.output.source_lines import line_item
from tracker.units import format_change

_log = logging.getLogger(__name__)
_OLDEST = 30 * 86_400  # seconds; a search of old history must not write on pull requests that are long done
_MOST_COMMENTS = 5  # in a round
_MOST_INCIDENTS, _MOST_CASES = 5, 5
_LONGEST_COMMAND = 2000
_LOGIN = re.compile(r"[\w-]+", re.ASCII)


def tell_authors(history: History, github: GitHub, *, leave_out: Collection[str]) -> None:
    """`leave_out` names the targets that another schedule is still working on."""
    store, trunk = history.project.store, history.trunk
    told = {record.id for record in store.records(Announced)}
    by_culprit: dict[str, list[Incident]] = defaultdict(list)
    for incident in confirmed_incidents(history, leave_out):
        if incident.culprit and _told_id(incident.culprit) not in told:
            commit = trunk.commits[trunk.positions[incident.culprit]]
            if commit.in_git and (commit.time or 0) > time.time() - _OLDEST:
                by_culprit[commit.id].append(incident)
    for culprit, incidents in list(by_culprit.items())[:_MOST_COMMENTS]:
        pin(history, incidents)
        try:
            if pull := github.merged_by(culprit):
                _comment_once(history, github, pull, culprit, incidents)
        except GitHubError as error:
            if error.status not in (403, 404):
                raise
            needs = "That needs a token with `pull-requests: write`"
            _log.info("The author of %s was not told. %s. %s", short_commit(culprit), needs, error)
            continue
        store.add_record(Announced(_told_id(culprit)))


def _told_id(culprit: str) -> str:
    return f"author of {culprit}"


def _comment_once(
    history: History, github: GitHub, pull: PullRequest, culprit: str, incidents: Sequence[Incident]
) -> None:
    """The comments are asked too, since a store can be lost."""
    comments = Comments(github, pull.number, history.project.config.github.status, ())
    if culprit not in comments.marked("culprit").values():
        comments.add(_text(history, pull, culprit, incidents), "culprit", culprit)


def _text(history: History, pull: PullRequest, culprit: str, incidents: Sequence[Incident]) -> str:
    opening = (
        f"This pull request's {code(short_commit(culprit))} is confirmed as the cause of what follows, "
        f"on {code(history.trunk.branch)}."
    )
    if pull.author_type == "User" and _LOGIN.fullmatch(pull.author):
        opening = f"@{pull.author}: {opening}"
    paragraphs = [opening]
    for incident in incidents[:_MOST_INCIDENTS]:
        paragraphs.append(f"**{escape(incident_headline(incident))}** (incident {code(incident.id)})")
        paragraphs.append("\n".join(_worst_cases(incident)))
        paragraphs += map(line_item, incident_lines(history, incident)[:1])
        paragraphs += [f"{escape(note)}." for note in incident_notes(incident)]
        command = next_command(incident, history)
        if command and len(command) <= _LONGEST_COMMAND:
            paragraphs.append(f"Reproduce: {code(command, _LONGEST_COMMAND)}")
    accept = code(f"tracker triage {incidents[0].id} accepted --reason TEXT")
    paragraphs.append(f"**Next:** Mend it or revert it. If it is meant, run {accept} on the runner's store.")
    return "\n\n".join(paragraphs)


def _worst_cases(incident: Incident) -> list[str]:
    breakages, changes = incident.unrecovered
    lines = []
    for result in incident.unrestored[:_MOST_CASES]:
        lines.append(f"- {code(result.case)}: {escape(result.how)}")
    for breakage in breakages[:_MOST_CASES]:
        lines.append(f"- {code(breakage.case)}: {breakage.outcome}")
    for change in changes[:_MOST_CASES]:
        lines.append(f"- {code(change.case)}: {escape(change.metric, 60)} {format_change(change.change)}")
    return lines
