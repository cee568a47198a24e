"""Brings the classes of a trunk commit's failures in line with the history's breakages."""

from dataclasses import replace

from tracker.model.changes import Breakage
from tracker.model.comparison import Failure, FailureClass


def with_hindsight(failure: Failure, commit: str, breakage: Breakage | None) -> Failure:
    """A comparison guards a merge, so it goes by what came before and blocks when in doubt.

    `breakage` is the case's, if the commit is part of one.
    """
    if breakage and failure.classification is FailureClass.FLAKY:
        kind = FailureClass.NEW if breakage.commit == commit else FailureClass.BROKEN_TRUNK
        return replace(
            failure, classification=kind, evidence="it fails more in a row than its flake explains"
        )
    if not breakage and failure.doubtful:
        evidence = "it never passed here, but its flake explains that"
        return replace(failure, classification=FailureClass.FLAKY, evidence=evidence, doubtful=False)
    return failure
