"""Measures a pull request on a machine that has a clone, and neither a token nor a route to GitHub."""

from dataclasses import replace
from pathlib import Path

from tracker.bot.base_rules import BaseRules
from tracker.bot.measuring import MeasureOptions, measure_to_result
from tracker.bot.result_file import ResultFile, save_page_beside, save_result_file
from tracker.errors import InputError, TrackerError
from tracker.github.objects import PullRequest
from tracker.github.settings import drop_token_from_environment
from tracker.project.project import Project


def measure_offline(
    project: Project, number: int, base_branch: str, selection: MeasureOptions, path: Path
) -> tuple[ResultFile, TrackerError | None]:
    """The checked-out commit is taken for the head. Whoever posts the file holds that against GitHub."""
    repository = project.require_repository("--base")
    head = repository.resolve("HEAD")
    tip = repository.branch_tip(base_branch) or repository.resolve(base_branch)
    base = repository.merge_base(tip, head)
    if base == head:
        raise InputError(f"HEAD is already in {base_branch}. Check out the head of #{number}.")
    rules = BaseRules(project, None, base, head)
    project = replace(project, config=rules.config(selection.targets or ()))
    drop_token_from_environment("")
    result, error = measure_to_result(project, PullRequest(number, head), rules, selection)
    save_result_file(path, result)
    save_page_beside(path, result.comparison)
    return result, error
