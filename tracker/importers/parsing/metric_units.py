"""What a value measures: its metric, unit and direction, from the file or from the user's options."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tracker.importers.parsing.input_file import FileError, InputFile, UnknownUnit
from tracker.names.patterns import matches
from tracker.units import Unit, parse_unit

DIRECTIONS = {"lower": "lower", "higher": "higher", "unknown": ""}
_DIRECTION_WORDS = {
    "lower": "lower smaller less low min down",
    "higher": "higher bigger larger more high max up",
}


@dataclass(frozen=True)
class MetricSpec:
    metric: str
    unit: Unit
    better: str
    timer: str = ""

    def __hash__(self) -> int:
        return hash(self.metric)  # quick, because it is hashed for every sample

    @property
    def cannot_be_zero(self) -> bool:
        """A time, a rate or a speed-up of 0 is how a tool with no status reports a failure."""
        return self.unit.name in ("s", "x") or self.unit.name.endswith("/s")

    @classmethod
    def known(cls, metric: str, unit: str, better: str = "", timer: str = "") -> "MetricSpec":
        """For a value whose meaning is fixed by its format."""
        parsed = parse_unit(unit) or Unit(unit)
        return cls(metric, parsed, better or parsed.better, timer)


def parse_direction(text: str) -> str:
    """A key of DIRECTIONS, or empty for a blank."""
    word = re.sub(r"[ _-]?is[ _-]?better$", "", text.strip().lower().removesuffix("."))
    if not word or word == "unknown":
        return word
    for direction, words in _DIRECTION_WORDS.items():
        if word in words.split():
            return direction
    raise FileError(f"better must be lower, higher or unknown, not '{text:.60}'.")


@lru_cache(maxsize=4096)
def split_unit(label: str) -> tuple[str, str]:
    """`Triton (GB/s)` is Triton and GB/s; `latency_ms` is latency and ms. The unit may be empty."""
    bracketed = re.fullmatch(r"(.*?) ?[(\[（]([^()\[\]（]*)[)\]）]", label)
    if bracketed and (parse_unit(bracketed[2]) or bracketed[2] == "%"):
        return bracketed[1] or label, bracketed[2]
    words = re.split(r"([ _])", label)
    for count in (5, 1):  # `tokens_per_s` before `s`
        ending = "".join(words[-count:])
        # As last words these are more often a statistic or a dimension than a unit.
        if ending.lower() not in ("min", "mins", "h", "b", "micro", "nano") and (unit := parse_unit(ending)):
            only_a_unit = unit.name == "s" or unit.name == "B"
            return ("".join(words[: -count - 1]) if only_a_unit else "") or label, ending
    return label, ""


def unit_of_cell(cell: str, in_cell: str, stated: str) -> str:
    """A cell's own unit wins over the one stated for its row or column, if both measure the same thing."""
    if in_cell and stated and len({(parse_unit(unit) or Unit(unit)).name for unit in (in_cell, stated)}) > 1:
        raise FileError(f"'{cell.strip():.60}' is not in {stated}, which the table gives as its unit.")
    return in_cell or stated


def resolve_metric(
    file: InputFile,
    names: Sequence[str],
    unit: str,
    *,
    metric: str = "",
    better: str = "",
    likely: str = "",
    timer: str = "",
    sizes_say_nothing: bool = False,
) -> MetricSpec:
    """Combines the file and the options, or raises an error that names the option to add.

    `names` are what `--unit NAME=…` may call the value. `better` is the direction that the file states.
    `likely` is used if neither the unit nor the user gives one.
    """
    options = file.options
    spelt = _named(options.units, names) or unit or options.units.get("", "")
    parsed = parse_unit(spelt) or Unit(spelt)
    general = options.better.get("", "")
    # More memory is usually worse, but free memory is a size too.
    by_unit, usual = ("", parsed.better) if parsed.name == "B" else (parsed.better, "")
    direction = _named(options.better, [*names, spelt]) or better or by_unit or general or likely
    direction = direction or ("" if sizes_say_nothing else usual)
    if not direction:
        raise UnknownUnit(_question(names[0], spelt))
    for option, given, used in (("unit", options.units, spelt), ("better", options.better, direction)):
        if given.get("", used) != used and not _named(given, names):
            override = shlex.quote(f"{names[0]}={given['']}")
            text = f"kept the file's '{used}' for '{names[0]}'. To overrule it: --{option} {override}"
            file.notice(text, option)
    metric = metric or ("time" if parsed.name == "s" else "value")
    return MetricSpec(metric, parsed, DIRECTIONS[direction], timer)


def is_named_in_options(file: InputFile, names: Sequence[str]) -> bool:
    return bool(_named(file.options.units, names) or _named(file.options.better, names))


def _named(given: Mapping[str, str], names: Sequence[str]) -> str:
    for pattern, value in reversed(list(given.items())):
        if pattern and any(
            name == pattern or ("*" in pattern and matches(name, [pattern])) for name in names
        ):
            return value
    return ""


def _question(name: str, unit: str) -> str:
    better = "--better lower or --better higher"
    if unit:
        question = f"'{name}' is in '{unit}', which does not say whether more is better. Add {better}"
        return f"{question} (for this one alone: --better {shlex.quote(f'{name}=higher')})."
    question = f"'{name}' has no unit or direction. Add --unit, such as --unit ms, or else {better}"
    return f"{question} (for this one alone: --unit {shlex.quote(f'{name}=GB/s')})."
