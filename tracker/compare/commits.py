"""A whole comparison of two commits, as a command asks for it: its session, its notes, how to repeat it."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tracker.cluster.interface import OpenCluster
from tracker.compare.artifacts import check_artifacts_folder, write_artifacts
from tracker.compare.experiment import Experiment
from tracker.compare.paired import PairedComparison, side_of
from tracker.compare.skipping import Skipping
from tracker.compare.stats.estimate import import_distributions
from tracker.footprints.known import Footprints
from tracker.history.decisions import confirm_step
from tracker.measure.session import open_session
from tracker.measure.target_choice import check_interpreters, choose_targets
from tracker.model.comparison import Comparison
from tracker.model.facts import Purpose
from tracker.model.work import Case
from tracker.names.commit_ids import short_commit
from tracker.names.patterns import matches, selection_options
from tracker.project.project import Project
from tracker.project.revision import Revision, revision_at, working_tree

_ORDINARY = Experiment()


def compare_commits(
    project: Project,
    base: str,
    head: str | None,
    *,
    targets: Sequence[str] | None = None,
    patterns: Sequence[str] | None = None,
    quick: bool = False,
    suites_from: str | None = None,
    address: str | None = None,
    purpose: Purpose = Purpose.COMPARE,
    pull_request: int | None = None,
    artifacts: Path | None = None,
    experiment: Experiment = _ORDINARY,
    skip: bool = True,
    connect: OpenCluster | None = None,
    is_watched: bool = False,
) -> Comparison:
    """Commits are given by id. Without `head`, the working tree is judged."""
    if artifacts:
        check_artifacts_folder(artifacts)
    base_revision, head_revision = revisions_of(project, base, head, suites_from, patterns, experiment)
    head_revision.is_watched = is_watched
    purpose = Purpose.EXPERIMENT if experiment.options else purpose

    def chosen(case: Case) -> bool:
        stands_for_unknown_cases = not case.file
        return stands_for_unknown_cases or (matches(case.name, patterns) and (case.quick or not quick))

    footprints = Footprints(project, is_local=not address)
    skipping = Skipping(
        footprints, base_revision, head_revision, quick=quick, is_on=skip and not experiment.options
    )
    words = ["tracker", "compare", short_commit(base), *([short_commit(head)] if head else [])]
    words += ["--suites-from", short_commit(suites_from)] if suites_from else []
    sides_words = list(words)
    if skipping.spares_everything(targets):
        words += selection_options(list(skipping.choices), patterns) + ["--quick"] * quick
        nothing = Comparison(
            base=side_of(project, base_revision),
            head=side_of(project, head_revision),
            reproduce=shlex.join(words),
        )
        skipping.store_untouched()
        return skipping.noted_in(nothing)
    import_distributions()  # while torch and Ray start
    with open_session(
        project,
        address=address,
        purpose=purpose,
        pull_request=pull_request,
        footprints=footprints,
        connect=connect,
    ) as session:
        paired = PairedComparison(
            session,
            base_revision,
            head_revision,
            screen=True,
            is_narrowed=bool(patterns),
            wants_every_match=True,
            skipping=skipping,
        )
        names = choose_targets(session, targets, head_revision)
        check_interpreters(session, base_revision, names)
        paired.measure(names, chosen)
        if artifacts:
            write_artifacts(session, paired.pairs, paired.judge(), artifacts)
    skipping.store_untouched()
    comparison = skipping.noted_in(paired.judge())
    if head and pull_request is None and purpose is Purpose.COMPARE and not suites_from:
        [commit] = project.require_repository("A comparison").commits([head])
        if base in commit.parents[:1]:
            confirm_step(project.store, base, head, comparison.differences, author="tracker compare")
    words += _selection(comparison, list(paired.pairs), patterns, quick) + experiment.options
    words += [] if skip else ["--no-skip"]
    notes = comparison.notes
    if experiment.options:
        sides = map(session.attempts, (base_revision, head_revision))
        notes = tuple(dict.fromkeys([*experiment.notes(*sides), *notes]))
        comparison = replace(comparison, failures=tuple(map(experiment.debugging, comparison.failures)))
    if not any(paired.pairs.values()) and not (comparison.interrupted or comparison.untouched):
        notes += (
            "Neither side has a case that was asked for: `tracker list` shows the cases, "
            "and --suites-from runs today's on older commits.",
        )
    changed = []
    for result in comparison.changed_results:
        replay = [*sides_words, *selection_options([result.target], [result.case]), *experiment.options]
        changed.append(replace(result, replay=shlex.join(replay)))
    return replace(comparison, notes=notes, changed_results=tuple(changed), reproduce=shlex.join(words))


def revisions_of(
    project: Project,
    base: str,
    head: str | None,
    suites_from: str | None,
    patterns: Sequence[str] | None,
    experiment: Experiment,
) -> tuple[Revision, Revision]:
    before = revision_at(project, base, suites_from)
    after = revision_at(project, head, suites_from) if head else working_tree(project)
    return (
        replace(before, patterns=patterns or (), environment=experiment.base),
        replace(after, patterns=patterns or (), environment=experiment.head),
    )


def _selection(
    comparison: Comparison, targets: Sequence[str], patterns: Sequence[str] | None, quick: bool
) -> list[str]:
    """The options that run the few cases that block again, or else all that were run."""
    if few := comparison.few_to_reproduce:
        return selection_options(sorted({target for _, target in few}), list(dict(few)))
    return selection_options(targets, patterns) + ["--quick"] * quick
