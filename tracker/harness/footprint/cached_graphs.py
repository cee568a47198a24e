"""Keeps what ran to compile a graph, for the processes that find the graph in Inductor's cache.

They never run the repository's lowerings, passes and backward formulas, and depend on them all the same.
"""

import contextlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from tracker.harness.tuning.kept_choices import keep_first
from tracker.model.footprints import PARTIAL

# Each key has a folder, with a file for each set of guards.
_GRAPHS_FILE = re.compile(r"(/.*/(fxgraph/\w\w|aotautograd)/\w+)/[^/]+")


def graph_of(file: str) -> str | None:
    """The folder of the cached graph that this file belongs to."""
    found = _GRAPHS_FILE.fullmatch(file)
    return found[1] if found else None


def keep_entries(graph: str, entries: Iterable[str]) -> None:
    keep_first(_file_of(graph), json.dumps(sorted(entries)))


def entries_of(graph: str) -> list[str]:
    with contextlib.suppress(FileNotFoundError):
        return list(json.loads(_file_of(graph).read_text()))
    return [PARTIAL]  # a process that took no footprint compiled it


def _file_of(graph: str) -> Path:
    """Beside the folder, since torch takes every file in it for a graph."""
    return Path(f"{graph}.footprint")
