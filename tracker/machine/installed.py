"""Tells an installed package's files from a project's own."""

from pathlib import PurePath

# Debian's and Ubuntu's own Python uses the second, and so do the GPU images that are built on them.
PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_IN_A_PATH = tuple(f"/{name}/" for name in PACKAGE_FOLDERS)


def is_installed(file: str | PurePath) -> bool:
    path = f"/{file}"  # a relative path may begin with the folder
    return any(folder in path for folder in _IN_A_PATH)
