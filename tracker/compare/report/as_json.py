"""A comparison as JSON, and back. What is read back may come from a fork, so every value is checked."""

import json
import re
from dataclasses import replace
from typing import Any

import msgspec

from tracker.errors import InputError
from tracker.model.comparison import Comparison

# Where the public key is not the field's name.
_KEYS = {"differences": "cases", "classification": "class"}
_FIELDS = {key: name for name, key in _KEYS.items()}


def comparison_document(comparison: Comparison) -> dict[str, Any]:
    """For `strict_json`. `total` and `exit_code` are derived, and are not read back."""
    document = _with_public_keys(msgspec.to_builtins(comparison))
    document["failures"] = tuple(map(_with_public_keys, document["failures"]))
    document["cases"] += document.pop("untouched")
    return document | {"total": comparison.total, "exit_code": int(comparison.exit_code)}


def _with_public_keys(fields: dict[str, Any]) -> dict[str, Any]:
    return {_KEYS.get(name, name): value for name, value in fields.items()}


def parse_comparison(text: str | bytes, origin: str) -> Comparison:
    """Keys that this version does not know are ignored."""
    try:
        document = json.loads(text, object_pairs_hook=lambda pairs: {_FIELDS.get(k, k): v for k, v in pairs})
        comparison = msgspec.convert(document, Comparison)
        measured = tuple(found for found in comparison.differences if not found.untouched)
        untouched = tuple(found for found in comparison.differences if found.untouched)
        return replace(comparison, differences=measured, untouched=untouched)
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply.") from None
    except msgspec.ValidationError as error:
        cause = re.sub("|".join(_KEYS), lambda name: _KEYS[name[0]], str(error))
        raise InputError(f"{origin} is not a comparison: {cause:.200}.") from None
    except ValueError as error:
        raise InputError(f"{origin} is not JSON: {error}") from None
