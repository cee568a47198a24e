"""Reads other tools' units, and writes figures for people. Stored times are in `s` and sizes in `B`."""

import re
import unicodedata
from dataclasses import dataclass

_SCALES = {
    "s": ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "B": ((2.0**30, "GiB"), (2.0**20, "MiB"), (2.0**10, "KiB"), (1.0, "B")),
}


def format_number(value: float) -> str:
    """Four significant digits, which shows a change of 1% in any figure."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def format_value(value: float, unit: str) -> str:
    if unit in _SCALES and value:
        scales = _SCALES[unit]
        # What would be rounded up to the next unit is shown in it.
        size, unit = next((scale for scale in scales if abs(value) >= scale[0] * 0.99995), scales[-1])
        value /= size
    return f"{format_number(value)} {unit}".rstrip()


def format_change(change: float | None) -> str:
    return "n/a" if change is None else f"{change:+z.1%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@dataclass(frozen=True)
class Unit:
    """How figures in some spelling of a unit are stored."""

    name: str
    better: str = ""
    # A ratio, because x / 1000 is rounded once and x * 0.001 twice.
    multiplier: float = 1.0
    divisor: float = 1.0

    def convert(self, value: float) -> float:
        return value * self.multiplier / self.divisor


_TIMES = {
    "ps|psec|picosecond": (1, 1e12),
    "ns|nsec|nano|nanosecond": (1, 1e9),
    "us|μs|usec|μsec|micro|microsecond": (1, 1e6),
    "ms|msec|milli|millisecond": (1, 1e3),
    "s|sec|second": (1, 1),
    "min|minute": (60, 1),
    "h|hr|hour": (3600, 1),
}
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}
_PREFIX = r"(?:([kmgtp])(?:ilo|ega|iga|era|eta|(i|ibi|ebi))?)?"
_COSTS = r"cycles?|instructions?|allocs?|allocations?|launch(?:es)?|miss(?:es)?"


def parse_unit(text: str) -> Unit | None:
    """None for a unit that says nothing of its scale or direction.

    Bandwidth is stored in GB/s and arithmetic in TFLOP/s, so that a series outlives a change of prefix.
    """
    text = unicodedata.normalize("NFKC", text).strip().removesuffix(".")
    if len(text) > 40:
        return None
    text = re.sub(r"(?i)[ _]per[ _]| ?/ ?", "/", text)
    text = re.sub(r"(?i)^([kmgt]i?b|f|q|r|t|i|io)ps$", r"\1/s", text)
    amount, _, per = text.partition("/")
    if re.fullmatch(r"[kKMGT]b", amount) and per:  # the small b of a network's rate
        amount += "it"
    amount, per = amount.lower(), per.lower()
    if flops := re.fullmatch(rf"{_PREFIX} ?(fl)?op(s?)", amount):
        # FLOPS and TOPS are rates as they stand; a bare FLOP is a count of work.
        period = _time(per) if per else _time("s") if flops[4] and (flops[1] or flops[3]) else None
        if period and (flops[3] or flops[1] == "t"):
            return _rate("TFLOP/s" if flops[3] else "TOP/s", 1000.0 ** _POWERS[flops[1] or ""], 1e12, period)
    if period := _time(per):
        return _rate_of(amount, period)
    if cost := _time(amount) or _size(amount):
        return cost  # ns/iter and B/op are the cost of one call
    if re.fullmatch(_COSTS, amount):
        return Unit(text.lower(), "lower")
    return Unit("x", "higher") if amount == "speedup" and not per else None


def _time(word: str) -> Unit | None:
    for spellings, (multiplier, divisor) in _TIMES.items():
        if word in spellings.split("|") or (len(word) > 3 and word.removesuffix("s") in spellings.split("|")):
            return Unit("s", "lower", multiplier, divisor)
    return None


def _size(word: str) -> Unit | None:
    size = re.fullmatch(rf"{_PREFIX}(?:b|bytes?)", word)
    return Unit("B", "lower", (1024.0 if size[2] else 1000.0) ** _POWERS[size[1] or ""]) if size else None


def _rate_of(amount: str, period: Unit) -> Unit | None:
    if _time(amount):
        return None
    if size := _size(amount):
        return _rate("GB/s", size.multiplier, 1e9, period)
    if bits := re.fullmatch(rf"{_PREFIX}bits?", amount):
        return _rate("Gbit/s", 1000.0 ** _POWERS[bits[1] or ""], 1e9, period)
    if things := re.fullmatch(r"([kmg]?) ?(op|item|elem|token|req|sample)s?", amount):
        name = "req/s" if things[2] == "req" else f"{things[2]}s/s"
        return _rate(name, 1000.0 ** _POWERS[things[1]], 1, period)
    return _rate(
        {"f": "frames", "q": "queries", "r": "req", "": "1"}.get(amount, amount) + "/s", 1, 1, period
    )


def _rate(name: str, size: float, stored_size: float, period: Unit) -> Unit:
    multiplier, divisor = size * period.divisor, stored_size * period.multiplier
    least = min(multiplier, divisor)
    return Unit(name, "higher", multiplier / least, divisor / least)
