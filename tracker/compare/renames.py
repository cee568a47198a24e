"""Finds the cases that a pull request renames, so that a new name cannot hide a slowdown.

A rename only ever pairs a case that went with one that came. So whatever aliases a pull request declares,
they can add a comparison and take none away.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from tracker.config import Config
from tracker.model.comparison import Comparison, Gap, Verdict
from tracker.names.aliases import aliased, whole_case
from tracker.names.case_names import benchmark_of, parameter_texts, parameters_of
from tracker.project.project import Project
from tracker.thresholds import case_settings


@dataclass(frozen=True)
class Rename:
    old: str
    new: str
    alias_to_add: tuple[str, str] | None = None  # None where the pull request has declared it


Renames = Mapping[str, Sequence[Rename]]  # by target


def find_renames(
    before: Mapping[str, str],
    after: Mapping[str, str],
    aliases: Mapping[str, str],
    declared: Mapping[str, str],
) -> list[Rename]:
    """Each side's cases come with their suites. `aliases` are in force, and `declared` are the head's."""
    gone = [name for name in before if name not in after and aliased(name, aliases) not in after]
    if not gone:
        return []
    kept = set(before) | {aliased(name, aliases) for name in before}
    came = {name for name in after if name not in kept}
    renames = []
    for old in gone:
        if (new := aliased(old, declared)) in came:
            renames.append(Rename(old, new))
            came.remove(new)

    suites = {**before, **after}
    lasting = set(map(benchmark_of, before)) & set(map(benchmark_of, after))

    def by_values(name: str) -> Hashable:
        """For a parameter with a new name."""
        return benchmark_of(name), *sorted(parameters_of(name).values())

    def by_parameters(name: str) -> Hashable:
        """For a benchmark with a new name. The cases of one that is still there have no twin elsewhere."""
        return name if benchmark_of(name) in lasting else tuple(parameter_texts(name))

    def by_suite_and_parameters(name: str) -> Hashable:
        return suites[name], by_parameters(name)

    for likeness in (by_values, by_suite_and_parameters, by_parameters):
        paired = {rename.old for rename in renames}
        for old, new in _twins([name for name in gone if name not in paired], sorted(came), likeness):
            renames.append(Rename(old, new, _alias_for(old, new)))
            came.remove(new)
    return renames


def _twins(
    gone: Sequence[str], came: Sequence[str], likeness: Callable[[str], Hashable]
) -> list[tuple[str, str]]:
    """Where several are alike, nothing tells which became which."""
    alike: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name in gone:
        alike[likeness(name)][0].append(name)
    for name in came:
        alike[likeness(name)][1].append(name)
    return [(olds[0], news[0]) for olds, news in alike.values() if len(olds) == len(news) == 1]


def _alias_for(old: str, new: str) -> tuple[str, str]:
    if benchmark_of(old) == benchmark_of(new):
        return old, new
    return benchmark_of(old), benchmark_of(new)


def stored_renames(project: Project, base: str, head: str, declared: Mapping[str, str]) -> Renames:
    cases: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for (_, commit, target), names in project.store.cases_by_run([base, head]).items():
        cases[commit, target].update(dict.fromkeys(names, ""))
    renames = {}
    for target in sorted({target for _, target in cases}):
        renames[target] = find_renames(cases[base, target], cases[head, target], project.aliases, declared)
    return renames


def aliases_of(renames: Sequence[Rename], aliases: Mapping[str, str]) -> dict[str, str]:
    """What to add to the aliases in force, for one comparison."""
    return {whole_case(aliased(rename.old, aliases)): rename.new for rename in renames}


def with_renames(comparison: Comparison, renames: Renames, config: Config) -> Comparison:
    """The old case stays lost unless the pull request declares the rename, and gains nothing by it."""
    chosen = {(found.case, found.target) for found in comparison.differences}
    chosen |= {(gap.case, gap.target) for gap in comparison.gaps}
    gaps, to_add = [], []
    for target, on_target in renames.items():
        for rename in on_target:
            if (rename.new, target) not in chosen:
                continue
            if rename.alias_to_add:
                to_add.append(rename.alias_to_add)
                gaps.append(_lost(rename.old, target, f"compared with {rename.new}, which seems to be it"))
            elif case_settings(config, rename.old) != case_settings(config, rename.new):
                gaps.append(_lost(rename.old, target, f"renamed to {rename.new}, which has other rules"))
    # Aliases hold on every target, and the head may still have the old name on another.
    olds = {rename.old for on_target in renames.values() for rename in on_target}
    added = [(d.case, d.target) for d in comparison.differences if d.verdict is Verdict.ADDED]
    for case, target in dict.fromkeys(added):
        if case in olds:
            gaps.append(_lost(case, target, "renamed on another target, so not compared with itself here"))
    return replace(comparison, gaps=(*comparison.gaps, *gaps), aliases_to_add=tuple(dict.fromkeys(to_add)))


def _lost(case: str, target: str, reason: str) -> Gap:
    return Gap(case=case, target=target, reason=reason, lost=True, metric="name")
