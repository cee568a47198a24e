"""Has a process run the Python that it generated, though the other side writes its own to the same path.

A library may write a module to a folder such as `~/.library`, and then import it. Our processes do so at the
same moment. Python reads the file twice, to run it and for a compiler that asks for the source. It would also
take the other side's bytecode, if that was made in the same second from a file of the same size.
"""

import contextlib
import functools
import linecache
import os
import time
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import CodeType
from typing import Any, BinaryIO

_MOST_HELD = 16  # an import follows its writing closely
_CLOCK_TICK = 0.02  # seconds by which a file's date may lag


class _GeneratedModules:
    def __init__(self) -> None:
        self._started = time.time() - _CLOCK_TICK
        self._held: dict[str, BinaryIO] = {}  # an open file outlasts being replaced

    def move(self, real: Callable[..., None], src: Any, dst: Any, **folders: Any) -> None:
        """The arguments are named as `os.replace` names them."""
        if not folders and os.fsdecode(dst).endswith(".py"):
            self._hold(Path(os.fsdecode(src)), os.path.realpath(os.fsdecode(dst)))
        real(src, dst, **folders)

    def _hold(self, draft: Path, path: str) -> None:
        for earlier in (path, *list(self._held)[:-_MOST_HELD]):
            if file := self._held.pop(earlier, None):
                file.close()
        with contextlib.suppress(OSError):  # the move will tell
            self._held[path] = draft.open("rb")

    def code_of(self, loader: SourceFileLoader, name: str) -> CodeType | None:
        """None for a file that is older than this process."""
        path = loader.get_filename(name)
        if Path(path).stat().st_mtime < self._started:
            return None
        with self._held.pop(os.path.realpath(path), None) or Path(path).open("rb") as file:
            source = file.read()
        code = loader.source_to_code(source, path)
        lines = [f"{line}\n" for line in decode_source(source).removesuffix("\n").split("\n")]
        linecache.cache[path] = len(source), None, lines, path  # with no date, it is never read again
        return code


def run_own_generated_modules() -> None:
    modules, get_code = _GeneratedModules(), SourceFileLoader.get_code

    def get_own_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        is_plain = type(loader) is SourceFileLoader  # another loader may not read the file at all
        return (is_plain and modules.code_of(loader, fullname)) or get_code(loader, fullname)

    SourceFileLoader.get_code = get_own_code  # type: ignore[method-assign, assignment]
    os.replace = functools.partial(modules.move, os.replace)
    os.rename = functools.partial(modules.move, os.rename)
