"""A timing call's name, and how those that would share one are told apart. It needs no torch."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

SWEEP_KEY = "args"
_LONGEST_TEXT = 80


def clean(text: str) -> str:
    """Without the marks that a case's name is built of."""
    return re.sub(r"[\[\](),=\s]+", " ", text).strip()[:_LONGEST_TEXT]


@dataclass(frozen=True)
class CallName:
    benchmark: str
    params: dict[str, str]
    spares: Sequence[dict[str, str]] = field(default=(), compare=False)  # the most lasting first

    def __str__(self) -> str:
        words = [f"{key}={self.params[key]}" for key in sorted(self.params)]
        return f"{self.benchmark}[{','.join(words)}]" if words else self.benchmark


def unique_names(calls: Sequence[CallName]) -> list[str]:
    names = dict(enumerate(calls))
    for tier in range(max((len(call.spares) for call in calls), default=0)):
        for group in _namesakes(names):
            for key in dict.fromkeys(key for index in group for key in _spares(names[index], tier)):
                for alike in _namesakes({index: names[index] for index in group}):
                    _tell_apart(names, alike, tier, key)
    for group in _namesakes(names):
        for number, index in enumerate(group[1:], 2):
            names[index] = replace(names[index], params=names[index].params | {"repeat": str(number)})
    return list(map(str, names.values()))


def _spares(name: CallName, tier: int) -> dict[str, str]:
    return name.spares[tier] if tier < len(name.spares) else {}


def _tell_apart(names: dict[int, CallName], alike: Sequence[int], tier: int, key: str) -> None:
    texts = [_spares(names[index], tier).get(key) for index in alike]
    if None not in texts and len(set(texts)) > 1:
        for index, text in zip(alike, texts, strict=True):
            names[index] = replace(names[index], params=names[index].params | ({key: text} if text else {}))


def _namesakes(names: Mapping[int, CallName]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, name in names.items():
        groups[str(name)].append(index)
    return [group for group in groups.values() if len(group) > 1]
