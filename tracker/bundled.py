"""Where the bundled suites and dashboard pages are."""

from pathlib import Path
from typing import Literal


def bundled_folder(name: Literal["jobs", "dashboards"]) -> Path:
    package = Path(__file__).resolve().parent
    installed = package / "_bundled" / name
    return installed if installed.is_dir() else package.parent / name
