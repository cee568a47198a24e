"""Where this machine keeps checkouts, compile caches, the history's index and unsent results."""

import os
from pathlib import Path


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 (Path.home may raise)
    return Path(os.environ.get("TRACKER_CACHE") or home / "kernel-tracker").absolute()
