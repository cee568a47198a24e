"""Finds the cause inside an error that only passes it on.

Compilers and process launchers raise one error of their own, whatever went wrong. By that line alone, a full
disk would excuse a bug.
"""

import re

from tracker.failures.log_parser import clean_line, error_in, is_generic


def cause_of(line: str, message: str, log: str) -> str:
    """`line` is the failure's error line, which is returned if it wraps nothing."""
    if "\n" in message:
        before, after = _around(line, message)
        quoted = _quoted_errors(after)
        if cause := quoted[-1] if quoted else _chained_cause(before):
            return cause
    # A log holds all kinds of output, so it counts only where something says that there is a cause.
    announces_cause = line.endswith(":")
    if announces_cause or "direct cause" in log:
        before, after = _around(line, log)
        for error in _quoted_errors(after) if announces_cause else ():
            if not error.endswith(":"):
                return error
        return _chained_cause(before) or line
    return line


def _around(line: str, text: str) -> tuple[list[str], list[str]]:
    """The lines before and after its last appearance, without pytest's marks."""
    lines = [re.sub(r"^E(?: +|$)", "", clean_line(line)) for line in text.splitlines()]
    for at in reversed(range(len(lines))):
        # Our own workers join a wrapper's first two lines, and leave out its module.
        _, _, words = error_in(lines[at]).partition(": ")
        if lines[at] == line or (words.endswith(":") and words in line):
            return lines[:at], lines[at + 1 :]
    return [], []


def _quoted_errors(lines: list[str]) -> list[str]:
    found = []
    is_after_caret = False
    for line in filter(None, lines):
        error = error_in(line)
        # Triton points at its source, and then gives the cause in any form. A traceback goes on to a frame.
        if is_after_caret and not line.startswith(("File ", "The above exception")):
            error = error or line
        if error and not is_generic(error):
            found.append(error)
        is_after_caret = line == "^"
    return found


def _chained_cause(lines: list[str]) -> str:
    """The first error of a chain of `raise … from …` that ends just after these lines."""
    cause = ""
    is_linked = False
    for line in reversed(lines):
        if line.startswith("The above exception was the direct cause"):
            is_linked = True
        elif error := error_in(line):
            if not is_linked:
                break
            cause, is_linked = error, False
    return "" if is_generic(cause) else cause
