"""Tells a Slack-style webhook of each new incident and alarm, once."""

import os
from collections.abc import Collection

import httpx

from tracker.errors import InfraError, InputError
from tracker.history.decisions import pin
from tracker.history.history import History
from tracker.machine.locks import host_lock
from tracker.model.changes import Incident, State
from tracker.model.records import Announced
from tracker.nightly.announcement import announcement

WEBHOOK = "TRACKER_WEBHOOK_URL"
_SECONDS = 20


def find_webhook() -> httpx.URL | None:
    """The address is a secret, so no message repeats it."""
    if not (text := os.environ.get(WEBHOOK, "").strip()):
        return None
    try:
        address = httpx.URL(text)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise InputError(f"{WEBHOOK} must be an https:// address.")
    return address


def confirmed_incidents(history: History, leave_out: Collection[str]) -> list[Incident]:
    """The open ones that are sure enough to tell people of, and have no series on those targets."""
    return [
        incident
        for incident in history.incidents()
        if incident.state is State.OPEN and not incident.provisional
        if not any(member.target in leave_out for member in incident.members)
    ]


def announce(history: History, webhook: httpx.URL, *, leave_out: Collection[str]) -> list[str]:
    """Returns the ids. `leave_out` names the targets that another schedule is still working on."""
    project = history.project
    with host_lock(f"announce {project.store.address}") as ours:
        told = {record.id for record in project.store.records(Announced)}
        incidents = [i for i in confirmed_incidents(history, leave_out) if i.id not in told]
        alarms = [a for a in history.alarms() if a.id not in told and a.target not in leave_out]
        ids = [incident.id for incident in incidents] + [alarm.id for alarm in alarms]
        if not (ours and ids):
            return []
        pin(history, incidents)
        _post(webhook, announcement(incidents, alarms, history.trunk, project.config.dashboard_url))
        project.store.add_records(map(Announced, ids))
        return ids


def _post(webhook: httpx.URL, text: str) -> None:
    try:
        answer = httpx.post(webhook, json={"text": text}, timeout=_SECONDS)
    except httpx.HTTPError as error:
        raise InfraError(f"{webhook.host} does not answer ({type(error).__name__}).") from None
    if not answer.is_success:
        raise InfraError(f"{webhook.host} answered {answer.status_code} {answer.reason_phrase}.")
