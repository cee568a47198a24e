"""Sorts a failure into an outcome, and finds the line that explains it."""

import re
import traceback
from pathlib import Path

from tracker.errors import InfraError, TrackerError
from tracker.model.facts import Outcome

_FULL_DISK = r"No space left on device|Disk quota exceeded|File too large|File size limit exceeded"
# In order: the first that matches decides. CUDA's wording, then ROCm's.
_MESSAGES = (
    (
        Outcome.INFRA,
        r"uncorrectable (ECC|NVLink)|fallen off the bus|GPU is lost|busy or unavailable"
        rf"|{_FULL_DISK}|hipErrorECCNotCorrectable|hipErrorNoDevice|uncorrectable hardware error",
    ),
    (
        Outcome.OUT_OF_MEMORY,
        r"out of memory|can't allocate memory|_STATUS_ALLOC_FAILED|std::bad_alloc"
        r"|hipErrorOutOfMemory|HSA_STATUS_ERROR_OUT_OF_RESOURCES",
    ),
    (
        Outcome.CRASHED,
        r"illegal (memory access|instruction)|misaligned address|device-side assert"
        r"|unspecified launch failure|Memory access fault by GPU"
        r"|HSA_STATUS_ERROR_\w+|HW Exception by GPU|hipErrorIllegalAddress",
    ),
)
_COMPILERS = ("torch._dynamo", "torch._inductor", "triton.compiler", "triton.runtime.errors")
_OWN_FOLDER = str(Path(__file__).parents[1])


class WrongResultError(TrackerError):
    pass


def telling_line(text: str) -> tuple[Outcome, str] | None:
    """The outcome that a driver's or runtime's message implies, with that line."""
    for outcome, pattern in _MESSAGES:
        if found := re.search(rf"^.*?(?:{pattern}).*$", text, re.MULTILINE | re.IGNORECASE):
            return outcome, found[0].strip()[:500]
    return None


def full_disk_line(text: str) -> str:
    for line in text.splitlines():
        if re.search(_FULL_DISK, line, re.IGNORECASE):
            return line.strip()[:500]
    return ""


def outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, BaseExceptionGroup):
        return outcome_of(error.exceptions[0])
    if isinstance(error, WrongResultError):
        return Outcome.WRONG_RESULT
    if isinstance(error, InfraError):
        return Outcome.INFRA
    if told := telling_line(str(error)[:2000]):
        return told[0]
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return Outcome.OUT_OF_MEMORY
    return Outcome.COMPILE_ERROR if type(error).__module__.startswith(_COMPILERS) else Outcome.FAILED


def headline(error: BaseException) -> str:
    if isinstance(error, TrackerError):
        return str(error)
    if isinstance(error, BaseExceptionGroup):  # its own text only counts them
        return f"{error.message}: {headline(error.exceptions[0])}"
    if isinstance(inner := getattr(error, "inner_exception", None), BaseException):
        return f"{type(error).__name__}: {headline(inner)}"  # without Dynamo's advice on logging
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if type(error).__module__.startswith("triton.compiler"):
        # Triton quotes the kernel first, and gives the reason last or as the cause.
        return headline(error.__cause__) if error.__cause__ else f"{type(error).__name__}: {lines[-1]}"
    text = " ".join(lines[:2] if lines and lines[0].endswith(":") else lines[:1])
    if not text and isinstance(error, AssertionError) and (stack := frames(error)):
        text = f"{stack[-1].line} (in {stack[-1].name})"
    return f"{type(error).__name__}: {text}"[:500] if text else type(error).__name__


def frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The stack, less the harness's and the import machinery's part."""
    stack = traceback.extract_tb(error.__traceback__)
    return [frame for frame in stack if not frame.filename.startswith((_OWN_FOLDER, "<frozen"))]
