"""Keeps users' text inert in a terminal, and JSON strict."""

import json
import math
import re
from typing import Any

_ESCAPE_SEQUENCES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, lines: bool = False) -> str:
    """Drops escape sequences and control characters; line breaks too, unless `lines`."""
    text = _CONTROLS.sub(" ", _ESCAPE_SEQUENCES.sub("", text))
    return text if lines else text.replace("\n", " ")


def short_commit(commit: str) -> str:
    """Shortens a git id, and leaves a label whole."""
    return commit[:10] if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit) else commit


def strict_json(document: Any) -> str:
    return json.dumps(_finite(document), indent=2, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value
