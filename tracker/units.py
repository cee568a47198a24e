"""Reads other tools' units, and formats values for people. Stored times are in `s` and sizes in `B`."""

import re
import unicodedata
from dataclasses import dataclass

_SCALES = {
    "s": ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "B": ((2.0**30, "GiB"), (2.0**20, "MiB"), (2.0**10, "KiB"), (1.0, "B")),
}


def format_number(value: float) -> str:
    """Four significant digits, enough to show a change of 1% in any value."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def display_unit(value: float, unit: str, slack: float = 1) -> tuple[float, str]:
    """The size and name of the largest unit in which the value is at least `slack`."""
    scales = _SCALES.get(unit, ((1.0, unit),))
    return next((scale for scale in scales if abs(value) >= scale[0] * slack), scales[-1])


def format_value(value: float, unit: str) -> str:
    if unit == "×":
        return format_speedup(value)
    # 999.99 ms would round to 1000 ms, so it is shown as 1 s.
    size, unit = display_unit(value, unit, slack=0.99995) if value else (1.0, unit)
    return f"{format_number(value / size)} {unit}".rstrip()


def format_change(change: float | None) -> str:
    """A rise of over 10,000% is easier to read as a multiple."""
    if change is None:
        return "n/a"
    return f"{change:+z.1%}" if change <= 100 else f"×{change + 1:,.0f}" if change < 1e9 else f"×{change:.0e}"


def format_speedup(speedup: float) -> str:
    return f"{speedup:,.2f}×" if speedup >= 0.1 else f"{speedup:.2g}×"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


@dataclass(frozen=True)
class Unit:
    """The unit in which a value is stored, and the factor that converts it."""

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
    """None for an unknown unit.

    Bandwidth is stored in GB/s and arithmetic in TFLOP/s, so a series continues if a tool changes its prefix.
    """
    text = unicodedata.normalize("NFKC", text).strip().removesuffix(".")
    if len(text) > 40:
        return None
    text = re.sub(r"(?i)[ _]per[ _]| ?/ ?", "/", text)
    text = re.sub(r"(?i)^([kmgt]i?b|f|q|r|t|i|io)ps$", r"\1/s", text)
    amount, _, per = text.partition("/")
    if re.fullmatch(r"[kKMGT]b", amount) and per:  # in a rate, a lower-case b means bits
        amount += "it"
    amount, per = amount.lower(), per.lower()
    if flops := re.fullmatch(rf"{_PREFIX} ?(fl)?op(s?)", amount):
        # FLOPS and TOPS are rates as they stand; a bare FLOP is a count of work.
        is_rate = flops[4] and (flops[1] or flops[3])
        period = _time("s" if is_rate and not per else per)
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
    if not size:
        return None
    base = 1024.0 if size[2] else 1000.0
    return Unit("B", "lower", base ** _POWERS[size[1] or ""])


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
