"""Errors that users see as one message, never as a traceback, and the exit codes."""

import difflib
from collections.abc import Iterable
from enum import IntEnum


class ExitCode(IntEnum):
    CLEAN = 0
    BLOCKED = 1
    BAD_INPUT = 2
    NO_VERDICT = 3


class TrackerError(Exception):
    """The message names the cause and, where there is one, the remedy."""

    exit_code = ExitCode.BAD_INPUT


class InputError(TrackerError):
    """The command line, a file or a suite is wrong."""


class InfraError(TrackerError):
    """The cluster, the store or a service is down: nothing is known about the code."""

    exit_code = ExitCode.NO_VERDICT


class Interrupted(BaseException):
    """The command no longer wants this work."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped word to the nearest known one."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    shown = ", ".join(choices[:12]) + (", …" if len(choices) > 12 else "")
    return f"Known: {shown}." if choices else ""
