"""Writes figures for people. Stored times are in `s` and sizes in `B`."""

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
        size, unit = next((scale for scale in scales if abs(value) >= scale[0]), scales[-1])
        value /= size
    return f"{format_number(value)} {unit}".rstrip()


def format_change(change: float | None) -> str:
    return "n/a" if change is None else f"{change:+.1%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
