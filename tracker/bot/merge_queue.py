"""Gives a merge queue's commit the status of its pull request, since a required status must report there too.

Nothing is measured again. That would forget what people have accepted, give noise a second chance, and run a
fork's code beside the secrets.
"""

import logging

from tracker.errors import InfraError
from tracker.github.api import GitHub
from tracker.github.settings import Event
from tracker.names.commit_ids import short_commit

_log = logging.getLogger(__name__)


def report_to_queue(github: GitHub, event: Event, status_name: str, *, posting: bool) -> None:
    """Nothing starts us again for this commit, so a pull request that is not green fails at once."""
    pull = github.pull_request(event.queued)
    status = github.status(pull.head, status_name)
    passed = status.state == "success"
    verdict = status.description or "No verdict: it was never judged"
    said = f"#{pull.number} at {short_commit(pull.head)}: {verdict}"
    if posting:
        github.set_status(event.head, status_name, "success" if passed else "failure", said, status.url)
    if not passed:
        raise InfraError(f"The merge queue gets no pass for {said}.")
    _log.info("The merge queue gets the pass of %s.", said)
