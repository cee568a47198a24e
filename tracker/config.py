"""Reads `tracker.toml`. The dataclasses below are its schema: a field is a key."""

import difflib
import logging
import math
import re
import tomllib
import types
import typing
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

from tracker.decoding import decode
from tracker.errors import InputError, suggestion
from tracker.model import SIDE_METRICS

FILE_NAME = "tracker.toml"
MAX_BYTES = 1024 * 1024
_OWN_METRICS = ("time", *SIDE_METRICS)
_log = logging.getLogger(__name__)


def _bounded(default: float | None, low: float, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class MetricConfig:
    threshold: float | None = _bounded(None, 0, 1)  # the smallest change that matters: 0.01 is 1%
    blocks: bool | None = None


@dataclass(frozen=True)
class TargetConfig:
    labels: dict[str, str] = field(default_factory=dict)  # a Ray label selector
    wait: float = _bounded(0, 0)  # seconds to wait for an autoscaler to bring a node
    queue_timeout: float = _bounded(3600, 1)  # seconds to wait while other jobs hold every device


@dataclass(frozen=True)
class GitHubConfig:
    repository: str | None = None  # owner/name
    api_url: str | None = None
    status: str = "kernel-tracker"  # the commit status's name
    jobs: bool = True  # read the repository's ordinary CI jobs too


@dataclass(frozen=True)
class Config:
    branch: str | None = None  # left out: origin's default branch, else main, master or trunk
    suites: list[str] | None = None  # left out: the bundled suites
    pythonpath: list[str] = field(default_factory=lambda: [".", "src"])
    python: str | None = None
    build: str | None = None
    build_timeout: float = _bounded(7200, 1)
    processes: int = _bounded(3, 1, 100)  # for each case of `tracker run`
    max_processes: int = _bounded(10, 4, 100)  # for each case and side of a comparison
    retries: int = _bounded(2, 0, 100)
    dashboard_url: str | None = None
    aliases: dict[str, str] = field(default_factory=dict)  # a benchmark's or case's old name = new name
    metrics: dict[str, MetricConfig] = field(default_factory=dict)
    targets: dict[str, TargetConfig] = field(default_factory=dict)
    github: GitHubConfig = field(default_factory=GitHubConfig)


def load_config(root: Path) -> Config:
    path = root / FILE_NAME
    try:
        with path.open("rb") as file:
            config = parse_config(file.read(MAX_BYTES + 1), str(path))
    except FileNotFoundError:
        return Config()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    # Not an error, because an imported metric may have any name.
    for name in config.metrics.keys() - _OWN_METRICS:
        alike = [own for own in _OWN_METRICS if own[0] == name[:1].lower()]
        for meant in difflib.get_close_matches(name.lower(), alike, n=1, cutoff=0.75):
            _log.warning("%s: no benchmark measures %r. Did you mean [metrics.%s]?", path, name, meant)
    return config


def parse_config(data: bytes, origin: str) -> Config:
    if len(data) > MAX_BYTES:
        raise InputError(f"{origin} is larger than the limit of 1 MiB.")
    try:
        text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
        config: Config = _convert(tomllib.loads(text), Config, "")
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{origin}: {error}{_faulty_line(text, str(error))}") from None
    except (ValueError, InputError) as error:
        raise InputError(f"{origin}: {error}") from None
    return config


def _faulty_line(text: str, complaint: str) -> str:
    place = re.search(r"at line (\d+)", complaint)
    line = text.split("\n")[int(place[1]) - 1] if place else text.rpartition("\n")[2]
    hint = " Text needs quotes." if complaint.startswith("Invalid value") else ""
    if "\xa0" in line:
        hint = " It has a non-breaking space."
    return f": {line.strip()!r:.100}.{hint}" if line.strip() else "."


_KINDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number without quotes",
    bool: "true or false",
}


def _convert(value: Any, kind: Any, key: str) -> Any:
    if isinstance(kind, types.UnionType):
        kind = typing.get_args(kind)[0]
    container = typing.get_origin(kind)
    if container is list:
        items = value if isinstance(value, list) else [value]
        return [_convert(item, typing.get_args(kind)[0], key) for item in items]
    if container is dict or is_dataclass(kind):
        if not isinstance(value, dict):
            raise InputError(f"'{key}' must be a table, such as [{key}].")
        if container is None:
            return _convert_table(value, kind, f"{key}." if key else "")
        item_kind = typing.get_args(kind)[1]
        return {name: _convert(item, item_kind, f"{key}.{name}") for name, item in value.items()}
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    raise InputError(f"'{key}' must be {_KINDS[kind]}, not {value!r:.60}.")


def _convert_table(table: dict[str, Any], kind: Any, prefix: str) -> Any:
    known = {entry.name: entry for entry in fields(kind)}
    values = {}
    for name, value in table.items():
        if name not in known:
            raise InputError(f"unknown key '{prefix}{name}'. {suggestion(name, known)}")
        values[name] = _convert(value, known[name].type, prefix + name)
        low, high = known[name].metadata.get("range", (None, None))
        if low is not None and not low <= values[name] <= high:
            bounds = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            hint = " It is a share: 0.02 is 2%." if high == 1 else ""
            raise InputError(f"'{prefix}{name}' must be {bounds}, not {value}.{hint}")
    return kind(**values)
