"""Finds the lines of a log that say why it failed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_MAX_LINE = 1000

_DECORATION = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|_[^\x07]*\x07)|[\x00-\x08\x0b-\x1f\x7f\ufeff]")
_PREFIX = re.compile(
    # A label before the runner's time, such as the job and step that `gh run view --log` adds.
    r"^(?:(?:(?:[^\t]{1,200}\t){2}|[^\s:]{1,40} )(?=\d{4}-\d\d-\d\dT[\d:]{8}\.\d{7}Z))?"
    r"(?:\s*(?:#\d+ \d+\.\d+ |[\w.-]+[-_]\d+ +\| "  # docker's build and compose
    r"|\[?\d{4}-\d\d-\d\dT[\d:.]+Z\]?|\[rank\d+\]:|\([\w-]+ pid=\d+\)"
    r"|(?:ERROR|INFO|WARNING) \d\d-\d\d [\d:]+ \[[\w.]+:\d+\]))*"
)
_GENERIC = re.compile(
    r"\W*(?:(?:runtimeerror|error|fail(?:ed|ure)?)\W*)?"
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
    r"^(?:E +|[^\w\s'\"#] ?)?((?:[a-z_]\w*\.)*(?:[A-Z]\w*)?(?:Error|Exception|OutOfResources)(?:: .*)?)$"
)
_COMPLAINT = re.compile(r"^(?i:error|fatal|E)\b ?:|^Error response from daemon|\bFATAL\b|\bFAIL: ")
# A script carries on after Python logs an error, so such a line counts only if it ends the step.
_LOGGED = re.compile(r"ERROR:[\w.]+:")
_ANNOTATION, _STEP = "##[error]", "##[group]Run "

_MACHINE = re.compile(
    r"The runner has received a shutdown signal|runner\b.{0,200} lost communication with the server"
    r"|was not acquired by Runner|pod failed to come online|^Docker pull failed with exit code \d+$"
    r"|\b(?:ErrImagePull|ImagePullBackOff)\b|uncorrectable ECC error|GPU has fallen off the bus"
    r"|Unable to determine the device handle for GPU"
)
# A script may recover from these, so they count only if nothing else explains the failure.
_SERVICE = re.compile(
    r"toomanyrequests: |API rate limit exceeded|Failed to download action|Failed to initialize NVML"
    r"|NVIDIA-SMI has failed because"
)


def clean_line(line: str) -> str:
    """Removes colour codes, and the time and process that a runner puts before a line."""
    line = _DECORATION.sub("", line[: 4 * _MAX_LINE])
    return _PREFIX.sub("", line, count=1).strip()[:_MAX_LINE]


def is_generic(line: str) -> bool:
    """Whether the line says that something failed, and nothing about what."""
    return bool(_RELAYED.search(line) or (len(line) < 200 and _GENERIC.fullmatch(line)))


def error_in(line: str) -> str:
    """The exception or the compiler's error that a clean line states. Empty if it states neither."""
    if raised := _EXCEPTION.match(line):
        return raised[1]
    return line if _DIAGNOSTIC.search(line) else ""


@dataclass(frozen=True)
class LogReading:
    lines: list[str]  # empty where the log has nothing but an exit code
    infrastructure: bool = False  # the lines blame the machine or a service, and none blames the code
    last_at: int = 0  # the number of the last line that tells of the failure; 0 where none does


def read_log(log: Iterable[str]) -> LogReading:
    """Every failed test, crash and compiler error; without those, the last exception and error messages."""
    steps = [_Step()]
    for number, raw in enumerate(log, 1):
        line = clean_line(raw)
        if line.startswith(_STEP):
            steps.append(_Step())
        elif "\x1b[36;1m" not in raw:  # the runner's echo of a script, which may quote any error
            steps[-1].read(line, number)
    # A step that passed may have printed errors too, and they would match on every run.
    failed = [step for step in steps if step.failed] or steps
    lines = list(dict.fromkeys(line for step in failed for line in step.deciding()))
    at_fault = [line for step in failed for line in step.definite if not _MACHINE.search(line)]
    machine = [step.machine for step in failed if step.machine]
    last_at = max(step.last_at or step.failed for step in failed)
    if machine and not at_fault:
        return LogReading(machine[:1], True, last_at)
    service = [step.service for step in failed if step.service]
    return LogReading(lines or service[:1], bool(service and not lines), last_at)


class _Step:
    def __init__(self) -> None:
        self.failed = self.last_at = 0  # numbers of lines
        self.definite: list[str] = []
        self.annotations: list[str] = []
        self.complaints: list[str] = []
        self.exception = self.machine = self.service = self.logged = ""

    def read(self, line: str, number: int) -> None:
        if annotated := line.startswith(_ANNOTATION):
            self.failed = number
        line = line.removeprefix(_ANNOTATION)
        if line and not line.startswith(("+ ", "##[", "[command]")) and self._sort(line, annotated):
            self.last_at = number

    def _sort(self, line: str, annotated: bool) -> bool:
        """Whether the line tells of a failure."""
        if _MACHINE.search(line):
            self.machine = line
        elif _FAILED_TEST.search(line) or _CRASH.search(line) or _DIAGNOSTIC.search(line):
            self.definite.append(line)
        elif _SERVICE.search(line):
            self.service = line
        elif is_generic(line):
            return False
        elif raised := _EXCEPTION.match(line):
            self.exception = raised[1]
        elif annotated:
            self.annotations.append(line)
        elif _COMPLAINT.search(line) and not _LOGGED.match(line):
            self.complaints.append(line)
        else:
            self.logged = line if _LOGGED.match(line) else ""
            return False
        return True

    def deciding(self) -> list[str]:
        if self.definite:
            return self.annotations + self.definite
        said = self.annotations + self.complaints + ([self.exception] if self.exception else [])
        return said or ([self.logged] if self.logged else [])
