"""New incidents and alarms, as a chat message in Slack's markup."""

import html
from collections.abc import Sequence
from urllib.parse import quote

from tracker.history.alarms import Alarm
from tracker.history.report.incidents import incident_headline, incident_place
from tracker.model.changes import Incident
from tracker.names.commit_ids import short_commit
from tracker.output.text import printable
from tracker.project.trunk import Trunk

_MOST_ITEMS = 10
_LONGEST_TEXT = 300


def announcement(
    incidents: Sequence[Incident], alarms: Sequence[Alarm], trunk: Trunk, dashboard: str | None
) -> str:
    items = [f"• Alarm {alarm.id}: {_literal(alarm.message)}" for alarm in alarms]
    items += [
        f"• Incident {incident.id}: {_literal(incident_headline(incident))}\n"
        f"    Began {_literal(incident_place(incident, trunk))}{_blame(incident, trunk)}\n"
        f"    {_example(incident)}"
        for incident in incidents
    ]
    if more := len(items[_MOST_ITEMS:]):
        items[_MOST_ITEMS:] = [f"and {more:,} more: `tracker regressions` lists them"]
    link = [html.escape(printable(dashboard), quote=False)] if dashboard else []
    return "\n".join([f"Kernel Tracker has news of {_literal(trunk.branch)}.", *items, *link])


def _blame(incident: Incident, trunk: Trunk) -> str:
    """The culprit's author and a link to it, as far as they are known."""
    if not incident.culprit:
        return ""
    commit = trunk.commits[trunk.positions[incident.culprit]]
    words = f", by {_literal(commit.author)}" if commit.author else ""
    if address := trunk.commit_address(commit.id):
        words += f": <{quote(address, safe=':/%')}|{short_commit(commit.id)}>"
    return words


def _example(incident: Incident) -> str:
    if results := incident.unrestored:
        return f"{_literal(results[0].case)}: {_literal(results[0].how)}"
    return f"Worst: {_literal(incident.members[0].case)}"


def _literal(text: str) -> str:
    """A commit's subject must not call the whole channel, nor become a link."""
    text = printable(text).replace("`", "'")
    return f"`{html.escape(text[:_LONGEST_TEXT] + '…' * (len(text) > _LONGEST_TEXT), quote=False)}`"
