"""Standard output and error, where a failed write never reads as a verdict.

Left alone, Python and Click both exit with 1 on a full disk or a closed pipe, and 1 means a regression.
"""

import io
import logging
import os
import signal
import sys
from typing import Any, TextIO

from tracker.errors import ExitCode


class OutputError(BaseException):
    """Not an Exception, so that no handler on the way takes it for a failure of its own work."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(f"Cannot write the output: {cause.strerror}.")
        self.reader_left = isinstance(cause, BrokenPipeError)  # as `head` does once it has had enough
        self.exit_code = 128 + signal.SIGPIPE if self.reader_left else ExitCode.NO_VERDICT


class _Stream(io.FileIO):
    """Drops everything after a failed write, so that Python has nothing to complain of as it exits."""

    failed = False

    def write(self, data: Any) -> int:
        if not self.failed:
            try:
                return super().write(data)
            except OSError as error:
                self.failed = True
                if self.fileno() == 1:  # lost notices are no reason to stop
                    raise OutputError(error) from None
        return len(data)


def guard_streams() -> None:
    sys.stdout, sys.stderr = _guarded(sys.stdout), _guarded(sys.stderr)


def _guarded(stream: TextIO | None) -> TextIO:
    if stream is None:  # closed before we started
        return open(os.devnull, "w")  # noqa: PTH123
    return io.TextIOWrapper(
        io.BufferedWriter(_Stream(stream.fileno(), "w", closefd=False)),
        stream.encoding,
        "backslashreplace" if stream.errors == "strict" else stream.errors,
        line_buffering=bool(stream.line_buffering or getattr(stream, "write_through", False)),
    )


class NoticeHandler(logging.Handler):
    """Looks standard error up for each notice, since a progress bar puts its own stream there."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(f"{self.format(record)}\n")
        sys.stderr.flush()
