"""Picks one plot's cases out of a benchmark: a parameter across, one for the lines, the rest held still."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tracker.names.case_names import is_number
from tracker.names.natural_order import natural_order
from tracker_dashboard.plot_names import parameters_of

_NAMES_A_RIVAL = re.compile(r"provider|impl|backend|variant|library", re.IGNORECASE)
_FEW_VALUES = 4  # with no rivals, such a parameter gives the lines

Cases = Mapping[str, Mapping[str, str]]  # each one's parameters


class Held(NamedTuple):
    key: str
    values: list[str]  # an empty one stands for the cases that lack the parameter
    chosen: str


class Sweep(NamedTuple):
    keys: list[str]  # those that vary
    across: str | None
    lines: str | None
    has_rivals: bool  # the lines are providers of the same operation
    tied: list[str]  # those that move with `across`, as m, n and k may
    held: list[Held]
    places: dict[str, tuple[str, str]]  # each case's line, and its value across


def sweep(
    cases: Collection[str],
    *,
    across: str | None = None,
    lines: str | None = None,
    held: Mapping[str, str] | None = None,
    baselines: Collection[str] = (),
) -> Sweep:
    """The arguments are wishes: one that these cases cannot meet gets the default. `baselines` are cases."""
    parsed = every_case = {case: parameters_of(case) for case in cases}
    every_key = list(dict.fromkeys(key for parameters in parsed.values() for key in parameters))
    values = {key: _values(parsed, key) for key in every_key}
    keys = [key for key in every_key if len(values[key]) > 1]
    if lines not in keys or lines == across:
        lines = _rival_key(parsed, [key for key in keys if key != across], baselines)
    if across not in keys:
        numbers = {key: sum(map(is_number, values[key])) for key in keys if key != lines}
        across = max(numbers, key=lambda key: (numbers[key], len(values[key])), default=None)
    if across is None:
        across, lines = lines, None
    elif lines is None:
        free = (key for key in keys if _pairs(parsed, key, across) > len(values[across]))
        lines = next((key for key in free if len(values[key]) <= _FEW_VALUES), None)
    tied, choices = [], []
    for key in sorted(set(every_key) - {across, lines}, key=lambda key: (len(values[key]), key)):
        # A parameter that only some lines have, such as one kernel's block size, does not narrow the others.
        having = {_value(parameters, lines) for parameters in parsed.values() if key in parameters}
        concerned = {
            case: parameters for case, parameters in parsed.items() if _value(parameters, lines) in having
        }
        counts = _values(concerned, key)
        if len(counts) > 1 and len(counts) == len(_values(concerned, across)) == _pairs(
            concerned, key, across
        ):
            tied.append(key)
        elif counts:
            options = sorted(counts, key=natural_order)
            wish = (held or {}).get(key)
            chosen = wish if wish is not None and wish in counts else max(options, key=counts.__getitem__)
            choices.append(Held(key, options, chosen))
            parsed = {
                c: parameters
                for c, parameters in parsed.items()
                if c not in concerned or _value(parameters, key) == chosen
            }
    places = {
        case: (_value(parameters, lines), _value(parameters, across)) for case, parameters in parsed.items()
    }
    has_rivals = lines is not None and lines == _rival_key(every_case, keys, baselines)
    return Sweep(keys, across, lines, has_rivals, tied, choices, places)


def _rival_key(parsed: Cases, keys: Collection[str], baselines: Collection[str]) -> str | None:
    """The parameter that tells the baselines from the rest, or else one whose name says so."""
    sides = [
        {c: parameters for c, parameters in parsed.items() if (c in baselines) == side}
        for side in (True, False)
    ]
    telling = (key for key in keys if not _values(sides[0], key).keys() & _values(sides[1], key).keys())
    named = [key for key in keys if _NAMES_A_RIVAL.search(key)]
    return next(iter(sorted(telling, key=lambda key: key not in named) * all(sides) + named), None)


def _value(parameters: Mapping[str, str], key: str | None) -> str:
    return "" if key is None else parameters.get(key, "")


def _values(parsed: Cases, key: str | None) -> Counter[str]:
    return Counter(_value(parameters, key) for parameters in parsed.values())


def _pairs(parsed: Cases, one: str, other: str | None) -> int:
    return len({(_value(parameters, one), _value(parameters, other)) for parameters in parsed.values()})
