"""What a file says about a result beside its name: the environment, and settings that the name leaves out.

Those settings are the attempt's origin. `../splits.py` adds them to a name where two cases would share it.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from tracker.importers.parsing import per_run
from tracker.importers.parsing.names import clean_name, digest
from tracker.model.facts import Attempt

ORIGIN = "origin"  # the key in an attempt's details; its value is a JSON object
FORMER_NAME = "former_name"  # never stored: the name that release 0.1 gave the case, where it differs
HARDWARE = ("host", "device")
PATH_KEYS = ("name", "file", "folder")

_LONGEST_SETTING = 60
_SOFTWARE = ("torch", "triton", "python", "driver", "cuda", "rocm", "hip", "cudnn", "nccl")
_OTHER_SPELLINGS = {"pytorch": "torch", "pytorch_triton": "triton"} | dict.fromkeys(
    ("nvidia_driver", "gpu_driver", "cuda_driver"), "driver"
)
_CARD_KEY = re.compile(r"(?i)gpu|device|card|accelerator|hardware")
_GPU_NAME = re.compile(
    r"(?i)(?:nvidia|tesla|geforce|quadro|(?:amd )?(?:instinct|radeon))[ _-](?!smi|driver)"
    r"|(?:amd )?(?:g?[abhv]\d{2,3}g?|l40?s?|t4|mi\d{3}[ax]?|rtx ?\w+)\b"
)
_NOT_SOFTWARE = re.compile(r"schema|json|format|api")


def details_of(origin: Mapping[str, str], former_name: str = "") -> dict[str, str]:
    details = {ORIGIN: json.dumps(origin, sort_keys=True, ensure_ascii=False)} if origin else {}
    return details | {FORMER_NAME: former_name} if former_name else details


def add_to_origin(attempt: Attempt, more: Mapping[str, str]) -> None:
    if more:
        attempt.details = _extended(tuple(attempt.details.items()), tuple(more.items()))


@lru_cache(maxsize=4096)
def _extended(details: tuple[tuple[str, str], ...], more: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    return dict(details) | details_of({**dict(more), **_parsed(dict(details).get(ORIGIN, "{}"))})


def origin_of(attempt: Attempt) -> Mapping[str, str]:
    return _parsed(attempt.details.get(ORIGIN, "{}"))


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Mapping[str, str]:
    return dict(json.loads(text))


def setting_changes(base: Attempt, head: Attempt) -> list[str]:
    """Sentences on the settings that two results of one case do not share."""
    if ORIGIN not in base.details or ORIGIN not in head.details:
        return []
    before, after = origin_of(base), origin_of(head)
    changes = []
    for key in sorted(before.keys() & after.keys()):
        if before[key] != after[key] and key not in PATH_KEYS:
            changes.append(f"The files' {key} differs: {before[key] or 'none'} → {after[key] or 'none'}.")
    return changes


def flattened(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """The values in a JSON object, under dotted keys, spelt as a suite's parameters are."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from flattened(inner, f"{key}.{name}" if key else name)
    else:
        yield clean_name(key), clean_name(_spelt(value))


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return f"({','.join(map(_spelt, value))})"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={_spelt(value[key])}" for key in sorted(value)) + "}"
    return str(value)


def program_origin(path: str) -> dict[str, str]:
    """Two programs may each have a benchmark of one name. Where a program lies differs from run to run."""
    name = per_run.without_run_marks(re.split(r"[/\\]", path)[-1].removesuffix(".exe"))
    return {"program": clean_name(name)} if name else {}


def settings_in(values: Mapping[str, str], *, short_fractions: bool = False) -> dict[str, str]:
    """The values that may tell one case from another."""
    settings = {}
    for key, value in values.items():
        is_short = short_fractions and per_run.SHORT_FRACTION.fullmatch(value)
        if not environment_key(key, value) and per_run.is_setting(
            key.rpartition(".")[2], [] if is_short else [value]
        ):
            is_path = value.startswith("/")  # the folders above a file differ from machine to machine
            value = (
                per_run.file_label(value.rpartition("/")[2]) if is_path else per_run.setting_value(key, value)
            )
            settings[key] = shortened(value)
    return settings


def shortened(setting: str) -> str:
    return setting if len(setting) <= _LONGEST_SETTING else digest(setting)


def environment_in(values: Mapping[str, str]) -> dict[str, str]:
    """Versions, the host and the GPU, under the keys that measured attempts use."""
    found = ((environment_key(key, value), value) for key, value in values.items())
    environment = {
        key: clean_name(text) for key, text in found if key and text not in ("", "None", "unknown")
    }
    for key, value in values.items():
        if is_card_key(key) and is_gpu_name(value):
            environment.setdefault("device", clean_name(value))
    return environment


def is_card_key(key: str) -> bool:
    return bool(_CARD_KEY.search(key))


def is_gpu_name(text: str) -> bool:
    return bool(_GPU_NAME.match(text))


def environment_key(key: str, value: str = "0.0") -> str:
    """Empty for a key that does not describe the environment."""
    name, is_version = _environment_name(key)
    # `triton=True` is a setting.
    return name if name == "host" or is_version or re.match(r"v?\d+\.\d", value) else ""


@lru_cache(maxsize=4096)
def _environment_name(key: str) -> tuple[str, bool]:
    owner, _, last = key.rpartition(".")
    if last == "version" or owner.endswith("versions"):
        last = f"{owner.rpartition('.')[2] if last == 'version' else last}_version"
    name = "_".join(per_run.words_of(last.replace("PyTorch", "torch").replace("ROCm", "rocm")))
    if name in ("host", "hostname", "host_name", "node", "machine"):
        return "host", False
    software = name.removesuffix("_version")
    is_version = software != name and not _NOT_SOFTWARE.search(software)
    software = _OTHER_SPELLINGS.get(software, software)
    return (software if is_version or software in _SOFTWARE else ""), is_version
