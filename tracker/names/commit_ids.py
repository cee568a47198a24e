"""Tells a git id from a plain label."""

import re

COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def short_commit(commit: str) -> str:
    """Shortens a git id, and leaves a label whole."""
    return commit[:10] if COMMIT_ID.fullmatch(commit) else commit
