"""Tells a store that a runner has lost from one that is new. Both are empty, so only GitHub knows."""

from tracker.github.api import GitHub
from tracker.github.this_run import has_run_on_schedule
from tracker.model.records import ScheduleRound
from tracker.project.project import Project

REMEDY = "Keep its folder between jobs, or set TRACKER_STORE to a place that all runners share."


def has_lost_its_rounds(project: Project, github: GitHub) -> bool:
    return not project.store.records(ScheduleRound) and has_run_on_schedule(github)
