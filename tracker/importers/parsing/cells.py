"""Numbers, dates and failures, as people and spreadsheets spell them."""

import re
import unicodedata
import warnings
from datetime import UTC, datetime

from dateutil import parser as dates

from tracker.importers.parsing.input_file import FileError
from tracker.model.facts import Outcome
from tracker.units import parse_unit

# The first match decides, so that `eager_fail_to_run: OOM` is out of memory.
_OUTCOME_WORDS = {
    Outcome.OUT_OF_MEMORY: r"\boom\b|out ?of ?memory|bad alloc",
    Outcome.TIMED_OUT: r"\btime(?:d ?| )?out",
    Outcome.SKIPPED: (
        r"^(?:skip|xfail|disabled$|notimplemented)"
        r"|^(?!.*(?:error|exception|fail)).*(?:\bskip|not (?:supported|implemented)|unsupported)"
    ),
    Outcome.INFRA: r"^infra\b",
    Outcome.CANCELLED: r"^cancell?ed$",
    Outcome.WRONG_RESULT: r"wrong result|fail accuracy|mismatch|runs differ",
    Outcome.COMPILE_ERROR: r"compil\w* ?(?:error|fail)|out ?of ?resource",
    Outcome.CRASHED: r"\bcrash|segfault|segmentation fault|sigsegv|illegal memory access",
    Outcome.MISSING: r"^(?:#?n/?a|none|null|missing|[-–—]+)$",
    Outcome.FAILED: r"\bfail|error|exception|^#(?:div/0!|value!|ref!|num!|name\?)$",
}
_SUMMARY = re.compile(r"(?i)(?:grand )?(?:totals?|sum|average|avg|mean|median|g(?:eo)?mean|hashes):?")
_GROUPED = {
    ".": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d*)?(?:[eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][+-]?\d+)?"),
}
_QUANTITY = re.compile(r"([-+−]?[.,]?\d(?:[\d.,'’\s]*\d)?(?:[eE][+-]?\d+)?)(\s*)([^\W\d].*|[%×])")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_EPOCH = datetime(1970, 1, 1)
_EARLIEST, _LATEST = 1e8, 1e10  # the years 1973 and 2286


def outcome_in(text: str) -> Outcome | None:
    """What text in the place of a number says, if it is recognisably no measurement."""
    words = text[:500].strip().lower().replace("_", " ")
    return next((outcome for outcome, pattern in _OUTCOME_WORDS.items() if re.search(pattern, words)), None)


def failure_in(text: str) -> Outcome:
    """The kind of failure, for text that is known to report one."""
    outcome = outcome_in(text)
    return outcome if outcome and outcome.is_failure else Outcome.FAILED


def is_summary(cell: str) -> bool:
    return bool(_SUMMARY.fullmatch(cell.strip()))


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    if len(cell) > 100:
        return {}
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    text = re.sub(r"(?<=\d)[ '’](?=\d{3}(?!\d))", "", text)
    if text.lower().lstrip("+-") in ("nan", "inf", "infinity"):
        return dict.fromkeys(".,", float(text[-8:].lstrip("+-")))
    if not re.match(r"[+-]?[.,]?\d", text):
        return {}
    return {
        mark: float(text.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, pattern in _GROUPED.items()
        if pattern.fullmatch(text)
    }


def split_quantity(cell: str) -> tuple[str, str]:
    """`12.5 ms` is 12.5 and ms. Any other cell is returned whole, with no unit."""
    parts = _QUANTITY.fullmatch(cell.strip()) if len(cell) <= 100 else None
    # With no space, 7B is a model's size and 4h may be a label.
    if not parts or (not parts[2] and parts[3].lower() in ("b", "h")):
        return cell, ""
    unit = "speedup" if parts[3] in ("x", "×") else parts[3]
    return (parts[1], unit) if unit == "%" or parse_unit(unit) else (cell, "")


def is_quantity(cell: str) -> bool:
    """A number, with or without a unit."""
    return bool(readings(split_quantity(cell)[0]))


def is_rough_number(cell: str) -> bool:
    """Such as `<0.001` or `1.5 ± 0.1`: a result, though none that can be stored."""
    return bool(re.match(r"\s*(?:[<>≤≥~≈]=?\s*[\d.,]+|[\d.,]+\s*(?:±|\+/-|\*$))", cell[:100]))


def day_comes_first(cell: str) -> bool | None:
    """Whether this date proves that its column has the day first, as 31/01/2024 does. None if it cannot."""
    date = _NUMERIC_DATE.match(cell.strip())
    if date and (int(date[1]) > 12 or date[2] == "."):
        return int(date[3]) <= 12
    return False if date and int(date[3]) > 12 else None


def is_ambiguous_date(cell: str) -> bool:
    date = _NUMERIC_DATE.match(cell.strip())
    return bool(date and int(date[1]) != int(date[3]) and day_comes_first(cell) is None)


def plain_time(cell: str) -> float | None:
    """The two spellings that fill large files, read quickly: ISO 8601, and seconds since the epoch."""
    try:
        if cell[4:5] == "-":
            moment = datetime.fromisoformat(cell)
            seconds = moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
        else:
            seconds = float(cell)
    except (ValueError, OverflowError):
        return None
    return seconds if _EARLIEST <= seconds < _LATEST else None


def parse_time(cell: str, day_first: bool | None = None) -> float:
    """Seconds since the epoch. A time with no zone is UTC, so that every machine reads it alike."""
    text = cell.strip()
    if day_first is None and is_ambiguous_date(text):
        raise FileError(f"the date '{text}' is ambiguous: day first, or month? Write dates as YYYY-MM-DD.")
    try:
        moment = _parse_moment(text, day_first)
        if not 1900 <= moment.year < 3000:
            raise ValueError(text)
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError, OSError, dates.UnknownTimezoneWarning):
        raise FileError(f"'{text:.60}' is not a date. Write it like 2024-01-31T12:00:00+01:00.") from None
    return seconds


def time_if_clear(text: str) -> float | None:
    """None for a date that cannot be read. For dates that a result can do without."""
    try:
        return parse_time(text) if text else None
    except FileError:
        return None


def _parse_moment(text: str, day_first: bool | None) -> datetime:
    if len(text) > 60:
        raise ValueError(text)
    if re.fullmatch(r"(?:19|20)\d{6}[0-2]\d{5}", text):
        text = f"{text[:8]}T{text[8:]}"
    if not re.fullmatch(r"(?:19|20)\d{6}", text) and (number := readings(text)):
        stamp = next(iter(number.values()))
        for ticks in (1, 1e3, 1e6, 1e9):
            if _EARLIEST <= stamp / ticks < _LATEST:
                return datetime.fromtimestamp(stamp / ticks, UTC)
        raise ValueError(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    if not re.search(r"\d{4}", text) and not _NUMERIC_DATE.match(text):
        raise ValueError(text)
    text = re.sub(r"^(\d{4})\.(\d\d?)\.", r"\1-\2-", text)
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text)  # dateutil would reverse the sign, as POSIX does
    proven = day_comes_first(text)
    day_first = bool(_NUMERIC_DATE.match(text) and (day_first if proven is None else proven))
    with warnings.catch_warnings(action="error", category=dates.UnknownTimezoneWarning):
        return dates.parse(text, dayfirst=day_first, default=datetime.min)
