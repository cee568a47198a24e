"""Finds the lines of a log that say why it failed."""

import re
from collections.abc import Iterable

_MAX_LINE = 1000

_DECORATION = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|_[^\x07]*\x07)|[\x00-\x08\x0b-\x1f\x7f\ufeff]")
_PREFIX = re.compile(
    r"^(?:\s*(?:\[?\d{4}-\d\d-\d\dT[\d:.]+Z\]?|\[rank\d+\]:|\([\w-]+ pid=\d+\)"
    r"|(?:ERROR|INFO|WARNING) \d\d-\d\d [\d:]+ \[[\w.]+:\d+\]))*"
)
_GENERIC = re.compile(
    r"\W*(?:(?:\w*error|fail(?:ed|ure)?)\W*)?"
    r"(?:(?:the|a|job|step|process|command|script|child|worker|build|tests?|run|task|operation|was|has|had"
    r"|completed|finished|ended|exit(?:ed)?|return(?:ed)?|fail(?:ed|ures?)?|cancell?ed|with|non-?zero|code"
    r"|status|error|unknown|no|log|output|message|result|without|during|in|import|setup|compile|check"
    r"|measure|see|above|for|details|\d+)\b\W*)*",
    re.IGNORECASE,
)
# Tools that only pass on the exit code of what they ran.
_RELAYED = re.compile(
    r"(?:returned non-zero exit status|(?:failed|exited) with (?:exit )?(?:code|status)) -?\d+\W*$"
    r"|^g?make(?:\[\d+\])?: \*\*\* .*Error \d+$|^ninja: build stopped|^\W*collect2: error: ld returned"
)

_FAILED_TEST = re.compile(
    r"^(?:FAILED|ERROR)(?: CONSISTENTLY:)?(?: \[[\d.]+s\])? \S+\.py\b"
    r"|^(?:FAIL|ERROR)(?: \[[\d.]+s\])?: \w+ \([\w.]+\)|^\[  FAILED  \] [\w/]+\.\w|^--- FAIL: \S"
    r"|^test \S+ \.\.\. FAILED$|^The following tests failed consistently: |^\d+ - \S+ \((?:Failed|SEGFAULT)\)"
)
_CRASH = re.compile(
    r"^Fatal Python error: |\b(?:Segmentation fault|Bus error|Illegal instruction)\b|\(core dumped\)$"
    r"|^Memory access fault by GPU|^terminate called |\bERROR: \w+Sanitizer"
)
_DIAGNOSTIC = re.compile(
    r"^\S+?(?::\d+(?::\d+)?|\(\d+(?:,\d+)?\)) ?: (?:(?:fatal )?error\b|[A-Z]{1,4}\d{3,4}\b)"
    r"|: undefined reference to |^CMake Error|^error\[E\d+\]"
)
_EXCEPTION = re.compile(
    r"^(?:E +)?((?:[a-z_]\w*\.)*(?:[A-Z]\w*)?(?:Error|Exception|OutOfResources)(?:: .*)?)$"
)
_LAST_RESORT = re.compile(r"^(?:error|fatal|E)\b ?:|^Error response from daemon|\bFATAL\b", re.IGNORECASE)
_ANNOTATION = "##[error]"

_INFRASTRUCTURE = re.compile(
    r"The runner has received a shutdown signal|runner\b.{0,200} lost communication with the server"
    r"|was not acquired by Runner|^\[runner-container-hooks\] FATAL|\bDocker pull failed with exit code \d+$"
    r"|\b(?:ErrImagePull|ImagePullBackOff)\b|toomanyrequests: |API rate limit exceeded"
    r"|uncorrectable ECC error|GPU has fallen off the bus|Unable to determine the device handle for GPU"
    r"|Failed to initialize NVML|NVIDIA-SMI has failed because|Failed to download action",
)


def clean_line(line: str) -> str:
    """Less colours, and the time and process that a runner put before it."""
    line = _DECORATION.sub("", line[: 4 * _MAX_LINE])
    return _PREFIX.sub("", line, count=1).strip()[:_MAX_LINE]


def is_generic(line: str) -> bool:
    """Whether the line says that something failed, and nothing about what."""
    return bool(_RELAYED.search(line) or (len(line) < 200 and _GENERIC.fullmatch(line)))


def deciding_lines(log: Iterable[str]) -> list[str]:
    """Every failed test, crash and compiler error. Without those, the last exception or error message."""
    return _read(log)[0]


def infrastructure_line(log: Iterable[str]) -> str:
    """The line that blames the machine, unless the log also shows a fault of the code."""
    lines, blame = _read(log)
    return blame if all(map(_INFRASTRUCTURE.search, lines)) else ""


def _read(log: Iterable[str]) -> tuple[list[str], str]:
    definite: dict[str, None] = {}
    annotations: dict[str, None] = {}
    exception = last_resort = blame = ""
    for raw in log:
        line = clean_line(raw)
        annotated = line.startswith(_ANNOTATION)
        line = line.removeprefix(_ANNOTATION)
        if not line or line.startswith(("+ ", "##[", "[command]")) or "\x1b[36;1m" in raw:
            continue  # the runner's echo of a script, which may quote any error
        if _INFRASTRUCTURE.search(line):
            blame, last_resort = line, ""
        elif _FAILED_TEST.search(line) or _CRASH.search(line) or _DIAGNOSTIC.search(line):
            definite[line] = None
        elif is_generic(line):
            continue
        elif raised := _EXCEPTION.match(line):
            exception = raised[1]
        elif annotated:
            annotations[line] = None
        elif _LAST_RESORT.search(line) and not blame:
            last_resort = line
    if definite:
        return [*definite, *annotations], blame
    if blame and not exception:
        return [blame], blame
    return list(annotations) + ([exception] if exception else []) or [last_resort][: bool(last_resort)], blame
