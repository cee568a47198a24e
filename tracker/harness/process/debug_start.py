"""Goes on with `tracker debug` in a new interpreter, as the same process. It needs no torch."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from tracker.errors import InputError
from tracker.harness.process.channel import encode
from tracker.harness.process.messages import DebugRequest


def start_again(python: str, request: DebugRequest) -> NoReturn:
    sys.stdout.flush()
    try:
        os.execvp(python, [python, str(Path(__file__).with_name("bootstrap.py")), "debug", encode(request)])
    except OSError as error:
        raise InputError(f"Cannot run {python}: {error.strerror}.") from None
