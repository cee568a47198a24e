"""Which settings of tracker.toml are rules. A pull request is judged by its base's rules, not by its own.

`ROLES` is the one place that decides. Every setting must be in it, alone or through its table.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, fields, is_dataclass, replace
from enum import Enum, auto
from typing import Any, get_args, get_origin

from tracker.config import Config


class Role(Enum):
    RULE = auto()  # what is measured, how often, and what blocks: taken from the base
    RECIPE = auto()  # how to run a commit: each commit has its own, see revision.py
    SITE = auto()  # where the machines and services are: taken from the checkout that runs the command


# `*` stands for any name. The names themselves are a rule: a pull request cannot drop a target.
ROLES = {
    "branch": Role.RULE,  # whose failures count as evidence
    "suites": Role.RECIPE,
    "scripts": Role.RECIPE,
    "commands": Role.RECIPE,
    "pythonpath": Role.RECIPE,
    "python": Role.RECIPE,
    "build": Role.RECIPE,
    "build_inputs": Role.RECIPE,
    "build_timeout": Role.RECIPE,
    "processes": Role.RULE,
    "max_processes": Role.RULE,
    "retries": Role.RULE,
    "dashboard_url": Role.SITE,
    "aliases": Role.RULE,
    "baselines": Role.RULE,
    "metrics": Role.RULE,
    "cases": Role.RULE,
    "targets.*.labels": Role.SITE,
    "targets.*.wait": Role.SITE,
    "targets.*.queue_timeout": Role.SITE,
    "targets.*.python": Role.RECIPE,
    "targets.*.env": Role.RECIPE,
    "github.repository": Role.SITE,
    "github.api_url": Role.SITE,
    "github.status": Role.SITE,  # under another name, the required status never arrives
    "github.jobs": Role.RULE,
}


def settings_without_role(kind: Any = Config, key: str = "") -> list[str]:
    if key in ROLES:
        return []
    if get_origin(kind) is dict:
        return settings_without_role(get_args(kind)[1], _join(key, "*"))
    if is_dataclass(kind):
        return [name for f in fields(kind) for name in settings_without_role(f.type, _join(key, f.name))]
    return [key]


def with_rules_of(base: Config, head: Config) -> Config:
    """`head`, with every rule as `base` has it."""
    assert not settings_without_role(), f"Add {settings_without_role()} to ROLES."
    merged: Config = _merged(base, head, "")
    return merged


def _merged(base: Any, head: Any, key: str) -> Any:
    if key in ROLES:
        return base if ROLES[key] is Role.RULE else head
    if isinstance(base, dict):
        return {name: _merged(item, head.get(name, item), _join(key, "*")) for name, item in base.items()}
    names = [entry.name for entry in fields(base)]
    return replace(head, **{n: _merged(getattr(base, n), getattr(head, n), _join(key, n)) for n in names})


def changed_rules(base: Config, head: Config) -> list[str]:
    """Such as `metrics.time.blocks: unset → false`."""
    before, after = (dict(_rules(asdict(config), "", "")) for config in (base, head))
    changes = ((name, before.get(name, "unset"), after.get(name, "unset")) for name in before | after)
    return [f"{name}: {old} → {new}" for name, old, new in changes if old != new]


def _rules(value: Any, key: str, name: str) -> Iterator[tuple[str, str]]:
    """Each rule's name and value. `key` is its entry in `ROLES`, once the walk has reached that."""
    if ROLES.get(key, Role.RULE) is not Role.RULE or value is None:
        return
    if not isinstance(value, dict):
        yield name, json.dumps(value, ensure_ascii=False)
        return
    has_any_names = any(entry.startswith(f"{key}.*") for entry in ROLES)
    if has_any_names and value:
        yield name, ", ".join(sorted(value))
    for part, item in value.items():
        inner = key if key in ROLES else _join(key, "*" if has_any_names else part)
        yield from _rules(item, inner, _join(name, part))


def _join(table: str, name: str) -> str:
    return f"{table}.{name}" if table else name
