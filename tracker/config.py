"""Reads `tracker.toml`. The dataclasses below are its schema: a field is a key."""

import difflib
import logging
import re
import tomllib
import typing
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from tracker.decoding import decode
from tracker.errors import InputError, suggestion
from tracker.model.facts import SIDE_METRICS
from tracker.names.case_names import parameters_of
from tracker.targets import canonical_target

FILE_NAME = "tracker.toml"
MAX_BYTES = 1024 * 1024
_OWN_METRICS = ("time", *SIDE_METRICS)
_RUNNERS = ("python", "pytest")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MetricConfig:
    threshold: Annotated[float, Meta(ge=0)] | None = None  # the smallest change that matters: 0.01 is 1%
    blocks: bool | None = None


@dataclass(frozen=True)
class TargetConfig:
    labels: dict[str, str] = field(default_factory=dict)  # a Ray label selector
    wait: Annotated[float, Meta(ge=0)] = 0  # seconds to wait for an autoscaler to bring a node
    queue_timeout: Annotated[float, Meta(ge=1)] = 3600  # seconds to wait while other jobs hold every device
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ScriptConfig:
    files: list[str]
    args: list[str | list[str]] = field(default_factory=list)  # a list of lists is a sweep
    timers: list[str] = field(default_factory=list)  # more functions that are handed calls to time
    runner: str = "python"
    env: dict[str, str] = field(default_factory=dict)
    timeout: Annotated[float, Meta(ge=1, le=1_000_000)] | None = None  # seconds for set-up and tuning

    @property
    def plain_args(self) -> list[str]:
        return [word for word in self.args if isinstance(word, str)]

    @property
    def sweep(self) -> list[list[str]]:
        return [words for words in self.args if isinstance(words, list)]

    @property
    def chosen(self) -> list[str]:
        return [pattern for pattern in self.files if not pattern.startswith("!")]

    @property
    def left_out(self) -> list[str]:
        return [pattern[1:] for pattern in self.files if pattern.startswith("!")]


@dataclass(frozen=True)
class CommandConfig:
    run: str
    results: list[str]
    # These three are as for `tracker import`.
    format: str = ""
    unit: list[str] = field(default_factory=list)
    better: list[str] = field(default_factory=list)
    timeout: Annotated[float, Meta(ge=0.1)] = 1800


@dataclass(frozen=True)
class GitHubConfig:
    repository: str | None = None  # owner/name
    api_url: str | None = None
    status: str = "kernel-tracker"  # the commit status's name
    jobs: bool = True  # read the repository's ordinary CI jobs too


@dataclass(frozen=True)
class Config:
    branch: str | None = None  # left out: origin's default branch, else main, master or trunk
    suites: list[str] | None = None  # left out: the bundled suites, unless there are scripts or commands
    scripts: dict[str, ScriptConfig] = field(default_factory=dict)
    commands: dict[str, CommandConfig] = field(default_factory=dict)
    pythonpath: list[str] = field(default_factory=lambda: [".", "src"])
    python: str | None = None
    build: str | None = None
    build_inputs: list[str] | None = None  # left out: the build may read any file
    build_timeout: Annotated[float, Meta(ge=1)] = 7200
    processes: Annotated[int, Meta(ge=1, le=100)] = 3  # for each case of `tracker run`
    max_processes: Annotated[int, Meta(ge=4, le=100)] = 10  # for each case and side of a comparison
    retries: Annotated[int, Meta(ge=0, le=100)] = 2
    dashboard_url: str | None = None
    # A benchmark's or case's old name = new name. A `Project` adds the renames that its store has recorded.
    aliases: Mapping[str, str] = field(default_factory=dict)
    baselines: list[str] = field(default_factory=list)  # parameters, such as provider=torch
    metrics: dict[str, MetricConfig] = field(default_factory=dict)
    cases: dict[str, MetricConfig] = field(default_factory=dict)  # by a pattern, as for -k
    targets: dict[str, TargetConfig] = field(default_factory=dict)
    github: GitHubConfig = field(default_factory=GitHubConfig)

    @property
    def uses_bundled_suites(self) -> bool:
        return self.suites is None and not (self.scripts or self.commands)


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
        alike = [metric for metric in _OWN_METRICS if metric[0] == name[:1].lower()]
        for meant in difflib.get_close_matches(name.lower(), alike, n=1, cutoff=0.75):
            _log.warning("%s: no benchmark measures %r. Did you mean [metrics.%s]?", path, name, meant)
    return config


def parse_config(data: bytes, origin: str) -> Config:
    if len(data) > MAX_BYTES:
        raise InputError(f"{origin} is larger than the limit of 1 MiB.")
    try:
        text = decode(data).replace("\r\n", "\n").replace("\r", "\n")
        config: Config = _convert(tomllib.loads(text), Config, "")
        _check_thresholds(config)
        _check_baselines(config)
        _check_scripts(config)
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{origin}: {error}{_faulty_line(text, str(error))}") from None
    except (ValueError, InputError) as error:
        raise InputError(f"{origin}: {error}") from None
    return replace(
        config, targets={canonical_target(name): settings for name, settings in config.targets.items()}
    )


def _check_thresholds(config: Config) -> None:
    """Over 1, it was probably meant as a percentage. Only `error` is judged in multiples."""
    tables = {f"metrics.{name}": table for name, table in config.metrics.items() if name != "error"}
    tables |= {f'cases."{pattern}"': table for pattern, table in config.cases.items()}
    for key, table in tables.items():
        if (table.threshold or 0) > 1:
            raise InputError(
                f"'{key}.threshold' must be between 0 and 1, not {table.threshold:g}. "
                "It is a share: 0.02 is 2%."
            )


def _check_baselines(config: Config) -> None:
    for baseline in config.baselines:
        if not re.fullmatch(r"\s*[^=\s][^=]*=\s*\S.*", baseline) or len(parameters_of(f"[{baseline}]")) > 1:
            raise InputError(
                f"each of 'baselines' is one parameter with its value, such as \"provider=torch\", "
                f"not {baseline!r:.60}."
            )


def _check_scripts(config: Config) -> None:
    for name, table in config.scripts.items():
        if table.runner not in _RUNNERS:
            raise InputError(
                f'\'scripts.{name}.runner\' must be "python" or "pytest", not {table.runner!r:.60}.'
            )
        if table.sweep and table.plain_args:
            raise InputError(
                f"'scripts.{name}.args' mixes words and lists. Write a list of words, or a list of lists."
            )
        for place, words in enumerate(table.sweep):
            if words in table.sweep[:place]:
                raise InputError(f"'scripts.{name}.args' has {words!r:.60} twice.")


def _faulty_line(text: str, complaint: str) -> str:
    place = re.search(r"at line (\d+)", complaint)
    line = text.split("\n")[int(place[1]) - 1] if place else text.rpartition("\n")[2]
    hint = " Text needs quotes." if complaint.startswith("Invalid value") else ""
    if "\xa0" in line:
        hint = " It has a non-breaking space."
    return f": {line.strip()!r:.100}.{hint}" if line.strip() else "."


_KINDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number without quotes",
    "bool": "true or false",
}


def _convert(value: Any, kind: Any, key: str) -> Any:
    """Tables are walked here, because msgspec ignores unknown keys and names no dict's key in its errors."""
    if typing.get_origin(kind) is Mapping:
        kind = dict[str, str]
    if not (is_dataclass(kind) or typing.get_origin(kind) is dict):
        return _convert_setting(value, kind, key)
    if not isinstance(value, dict):
        raise InputError(f"'{key}' must be a table, such as [{key}].")
    prefix = f"{key}." if key else ""
    kinds = kind.__annotations__ if is_dataclass(kind) else dict.fromkeys(value, typing.get_args(kind)[1])
    if unknown := [name for name in value if name not in kinds]:
        raise InputError(f"unknown key '{prefix}{unknown[0]}'. {suggestion(unknown[0], kinds)}")
    for declared in fields(kind) if is_dataclass(kind) else ():
        if declared.name not in value and declared.default is declared.default_factory is MISSING:
            raise InputError(f"[{key}] needs '{declared.name}'.")
    return kind(**{name: _convert(item, kinds[name], prefix + name) for name, item in value.items()})


def _convert_setting(value: Any, kind: Any, key: str) -> Any:
    schema: Any = msgspec.inspect.type_info(kind)
    schema = getattr(schema, "types", [schema])[0]  # without its `| None`
    lone_item = isinstance(schema, msgspec.inspect.ListType) and not isinstance(value, list)
    try:
        return msgspec.convert([value] if lone_item else value, kind)
    except msgspec.ValidationError as error:
        if wrong_type := re.match(r"Expected `(\w+).*, got ", str(error)):
            raise InputError(f"'{key}' must be {_KINDS[wrong_type[1]]}, not {value!r:.60}.") from None
    bounds = f"at least {schema.ge}" if schema.le is None else f"between {schema.ge} and {schema.le}"
    raise InputError(f"'{key}' must be {bounds}, not {value}.")
