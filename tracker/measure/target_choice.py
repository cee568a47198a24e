"""Which targets a session measures on."""

from collections.abc import Sequence
from dataclasses import replace

from tracker.config import TargetConfig
from tracker.errors import InfraError
from tracker.measure.environments import check_interpreter
from tracker.measure.listing import check_targets, fall_back_to_cpu, local_target
from tracker.measure.session import Session
from tracker.project.revision import Revision, working_tree


def choose_targets(
    session: Session, asked: Sequence[str] | None, revision: Revision | None = None
) -> list[str]:
    """Those asked for; else a cluster's configured ones; else the first GPU's; else the CPU."""
    targets = check_targets(session.project, asked) if asked else _default_targets(session, revision)
    if revision:
        check_interpreters(session, revision, targets)
    return targets


def check_interpreters(session: Session, revision: Revision, targets: Sequence[str]) -> None:
    """A cluster's are known only to its nodes. A pull request's must end in a status, not in an error."""
    for target in targets if session.is_embedded and session.pull_request is None else ():
        check_interpreter(revision, target)


def _default_targets(session: Session, revision: Revision | None) -> list[str]:
    if session.project.config.targets and not session.is_embedded:
        return list(session.project.config.targets)
    if not session.has_gpu():
        return [fall_back_to_cpu(embedded=session.is_embedded)]
    probe = _probe(session, revision or working_tree(session.project))
    try:
        return [session.target_of_first_gpu(probe)]
    except InfraError as error:
        raise InfraError(f"{error}. To measure on the CPU, pass --target cpu.") from None


def _probe(session: Session, revision: Revision) -> Revision:
    """What a device needs of the revision in order to say which GPU it is."""
    probe = revision
    if session.is_embedded and (probe.environment.python or probe.config.python or probe.config.targets):
        here = local_target()
        check_interpreters(session, probe, [here])
        if probe.config.targets.get(here, TargetConfig()).python:  # it may have the only torch
            probe = replace(probe, environment=probe.environment_on(here))
    # The device is the same whatever the commit, and this way nothing needs to be built.
    if probe.config.build or not probe.is_working_tree:
        config = replace(
            probe.config,
            build=None,
            build_inputs=None,
            python=None if probe.config.build else probe.config.python,
        )
        probe = Revision("", "", config, probe.root, tuple, "no files", probe.environment)
    return probe
