"""Keeps a choice in a file, for every process of a node."""

import contextlib
import os
from pathlib import Path


def keep_first(path: Path, choice: str) -> str:
    """Returns the choice that stands: this one, unless another process was first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}")
    draft.write_text(choice)
    with contextlib.suppress(FileExistsError):
        path.hardlink_to(draft)
    draft.unlink()
    return path.read_text()
