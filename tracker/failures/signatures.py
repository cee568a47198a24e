"""A failure's signature: its error line without the parts that vary from run to run."""

import functools
import re

from tracker.failures.log_parser import clean_line, is_generic, read_log
from tracker.failures.wrapped_errors import cause_of
from tracker.model.facts import Attempt, Purpose
from tracker.series.flakes import generic_label

_MAX_LINE = 1000

_TEST_ID = re.compile(r"((?<![\w./-])[\w./-]+\.py::[\w:]+(?:\[[^\]]*\])?)")
# Where the harness's check found a result wrong, and in which call. A race strikes elsewhere each time.
_PLACE_OF_ERROR = re.compile(r": wrong in [\d,]+ of [\d,]+ elements.*| \(a (?:later|timed) call\)$")
_UNITS = r"[num]?s|µs|secs?|seconds?|m|mins?|minutes?|h|hours?|[kmgt]i?b|b|bytes?"
_VARYING = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\b[a-z][a-z0-9+]*://\S+", "<url>"),
        (r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,+Z]*", "<time>"),
        (r"(?<![\w.~@+-])(?:[a-z]:|[\w.~@+-]*)(?:[/\\][\w.~@+=-]+){2,}/?(?::\d+)*", "<path>"),
        (r"(?<![\w.~@+-])[\w.~@+-]*[/\\][\w@+-]+\.[a-z]\w*(?::\d+)*", "<path>"),
        (r"\b0x[0-9a-f]+\b", "<address>"),
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
        (r"\b[0-9a-f]{2,}(?::[0-9a-f]{2,}){2,}(?:\.\d)?\b", "<id>"),
        (r"(?<![a-z0-9])(?=[0-9a-f]*\d)(?=[0-9a-f]*[a-f])[0-9a-f]{7,}(?![a-z0-9])", "<id>"),
        (r"\btmp[a-z0-9_]{8}\b|\b(?=[a-z0-9]*\d)[a-z0-9]{32,}\b", "<id>"),
        (r"\b(rank|gw|gpu|shard|worker|node|host|runner|pid|thread)[-_]?\d+\b", r"\1N"),
        (rf"(?<![\w.])(?:\d+(?:[.,]\d+)* ?(?:{_UNITS})(?![a-z]))+", "N"),
    )
]
# A number that names the error, as in "CUDA error 700", is not a quantity.
_NUMBER = re.compile(
    r"(?P<name>\b(?:error|errno|code|signal|status|xid|http)[ :=]{1,2}-?\d+\b(?![.,]\d))"
    r"|(?<![\w.])-?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?(?!\w)",
    re.IGNORECASE,
)


def signatures_of(attempt: Attempt) -> tuple[str, ...]:
    """Empty for an attempt that did not fail, and for a generic failure, which matches nothing."""
    return tuple(lines_by_signature(attempt))


def labels_of(attempt: Attempt) -> tuple[str, ...]:
    """The names under which a failure is counted: its signatures, or its outcome if it has none."""
    return signatures_of(attempt) or (generic_label(attempt.outcome),)


def lines_by_signature(attempt: Attempt) -> dict[str, str]:
    """Each signature of a failure, with the line that it came from."""
    if not attempt.outcome.is_failure:
        return {}
    return {f"{attempt.outcome}: {normalise(line)}": line for line in _error_lines(attempt)}


def wrapper_signature(attempt: Attempt) -> str:
    """That of the error in which a cause is wrapped. A stored quarantine may name it."""
    return f"{attempt.outcome}: {normalise(_outer_line(attempt) or _last_in_log(attempt))}"


def _error_lines(attempt: Attempt) -> list[str]:
    if attempt.purpose is Purpose.CI_JOB:
        # A job's message lists every deciding line of its log.
        return [line for line in attempt.message.split("\n") if not is_generic(line)]
    line = _outer_line(attempt)
    if not line and attempt.signal:
        return [f"killed by {attempt.signal}"]
    line = line or _last_in_log(attempt)
    return [cause_of(line, attempt.message, attempt.log)] if line else []


def _outer_line(attempt: Attempt) -> str:
    lines = [clean_line(line) for line in attempt.message.splitlines()[:200]]
    if lines and lines[0].startswith("Traceback"):
        lines = read_log(lines).lines[-1:]
    return next((line for line in lines if not is_generic(line)), "")


def _last_in_log(attempt: Attempt) -> str:
    return "".join(read_log(attempt.log.splitlines()).lines[-1:])


@functools.lru_cache(maxsize=65536)
def normalise(line: str) -> str:
    """The line less its addresses, paths, durations, sizes, counts and ids. A test's name stays whole."""
    parts = _TEST_ID.split(_PLACE_OF_ERROR.sub("", " ".join(line[:_MAX_LINE].split())))
    parts[::2] = map(_without_varying, parts[::2])
    return "".join(parts)


def _without_varying(text: str) -> str:
    for pattern, replacement in _VARYING:
        text = pattern.sub(replacement, text)
    return _NUMBER.sub(lambda found: found["name"] or "N", text)
