"""Tells a cold compilation from one that found another commit's kernels in the node's shared Triton cache."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def triton_cache_hits(checkout_cache: str) -> Iterator[list[str]]:
    """Collects the entries found in the block that no process of this checkout has compiled."""
    hits: list[str] = []
    manager = getattr(sys.modules.get("triton.runtime.cache"), "FileCacheManager", None)
    if manager is None:
        yield hits
        return
    look_up = manager.get_group

    def watched(cache: Any, name: str) -> Any:
        found, mark = look_up(cache, name), Path(checkout_cache, "compiled-here", cache.key)
        if found is None:
            mark.mkdir(parents=True, exist_ok=True)
        elif not mark.exists():
            hits.append(name)
        return found

    manager.get_group = watched
    try:
        yield hits
    finally:
        manager.get_group = look_up
