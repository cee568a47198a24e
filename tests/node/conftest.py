import contextlib
import os
import threading
from pathlib import Path

import pytest

from tracker.node.checkouts import Checkout
from tracker.project.project import Project
from tracker.project.revision import revision_at, working_tree


@pytest.fixture
def installed(subject, monkeypatch):
    """Makes a node's checkout of a commit of the subject, or of its working tree."""
    monkeypatch.setenv("TRACKER_CACHE", subject.env["TRACKER_CACHE"])
    monkeypatch.setenv("NOTES", str(subject.root.parent / "notes"))
    Path(os.environ["NOTES"]).touch()

    def install(commit=None):
        project = Project.open(folder=subject.root)
        revision = revision_at(project, commit) if commit else working_tree(project)
        checkout = Checkout(revision.checkout_spec("cpu", same_machine=True), threading.Event())
        opened.callback(checkout.close)
        if not checkout.is_ready:
            assert checkout.install(revision.archive(), {}) is None
        return checkout

    with contextlib.ExitStack() as opened:
        yield install
