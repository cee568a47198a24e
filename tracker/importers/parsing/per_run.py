"""Tells a value that only marks one run (an id, a date, a counter) from a setting, which makes another case.

No format says which is which, so this goes by the words that tools and people use.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from tracker.importers.parsing import cells
from tracker.importers.parsing.metric_units import split_unit

_UUID = r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}"
_TEMPORARY = r"(?<![a-z0-9])tmp(?:[a-z0-9_]{8}|\.[a-z0-9]{10})(?![a-z0-9])"
_IN_CASE_NAME = re.compile(
    rf"(?i){_UUID}|(?<= at )0x[0-9a-f]{{6,16}}|(?<=[\w;]@)[0-9a-f]{{6,8}}\b"
    rf"|(?<=/){_TEMPORARY}|(?<=/pytest-)\d+"
)
_MOMENT = r"20\d\d([-_./]?)(?:0\d|1[0-2])\1[0-3]\d(?:[-_T ]?[0-2]\d(?:[-_:.]?[0-5]\d){1,2}(?:\.\d+)?Z?)?"
_ID = re.compile(rf"(?i){_UUID}|{_TEMPORARY}|(?<![a-z0-9])0x[0-9a-f]{{9,16}}|(?<!\d){_MOMENT}(?!\d)")
_HEXADECIMAL = re.compile(r"(?i)(?<![a-z0-9])(?<!\d\.)[0-9a-f]{7,64}(?![a-z0-9])")
_RUN = (
    "run|rerun|retry|try|attempt|trial|rep|repeat|repetition|iteration|round|job|build|shard|worker|seed|pid"
)
_COUNTER = re.compile(
    rf"(?i)(?<![a-z0-9])(?:(?:{_RUN})[-_ #=]{{0,2}}\d+(?:(?:[-_ ]?of[-_ ]?|/)\d+)?|re(?:run|try))(?![a-z0-9])"
)
_FILLER = re.compile(
    rf"(?:{_RUN}|runs|reruns|retries|retried|results?|reports?|tests?|bench|benchmarks?|perf|data|out|output|log|"
    r"junit|pytest|artifacts?|xml|json|csv|ci|nightly|part|file|sample|process|stdin|dev|fd|tmp|copy|backup|"
    r"first|second|third|one|two|three|again|more|extra|other|another|next|last|latest|final|old|new|early|late|"
    r"later|base|head|before|after|good|bad|ok|pass|passed|passing|fail|failed|failing|uncomm?itt?ed|changes)\d*"
    r"|[a-z]\d{0,2}"
)

_DIMENSION = re.compile(
    r"[bdhkmntvx]|bs|bsz|batch|sizes?|len|length|seq|seqlen|dims?|heads|tokens|threads|warps|stages|block|tile|"
    r"rows|cols|width|height|depth|hidden|vocab|tp|pp|gpus|ranks|shape|elements|numel|concurrency"
)
_FRACTION = re.compile(r"p|dropout|sparsity|density|eps|alpha|beta|scale|rate|percentile|quantile")
_CHOICE = re.compile(
    r"case|test|kernel|op|operator|provider|backend|impl|implementation|dtype|precision|mode|layout|variant|"
    r"config|configuration|model|dataset|layer|expert|compiler|device|gpu|arch|metric|python|py|cuda|rocm"
)
_SETTING_VALUE = re.compile(
    r"(?:bf|fp|tf|int|float|bfloat)\d{1,2}(?:e\dm\d)?|fwd|bwd|forward|backward|eager|compiled|inductor|cudagraphs?|"
    r"training|inference|debug|release|cpu|(?:cuda|rocm|py|cu|sm|gfx|tp|bs)[\d.]+|cuda|rocm|[abhv][12]00|mi\d{3}x?|[tl]4|a10g?"
)
_RUN_KEY = re.compile(
    rf"^(?:(?:ci|github|workflow|job|run|random) )*(?:{_RUN}|iter|workflow|process)"
    r"(?: (?:name|number|no|index))?$"
    r"|(?:^| )(?:uuid|guid|nonce|timestamp|date|datetime|hostname|port|elapsed|sha|commit|"
    r"(?:start|end)(?:ed| time)|(?:created|started|finished|ended) at|(?:commit|git) (?:hash|revision))$"
    r"|^(?:output|out|results?|log|save|cache|tmp|temp|work) (?:dir|file|filename|path|json)$"
)
_REMARK_KEY = re.compile(
    r"(?:^| )(?:notes?|comments?|remarks?|description|message|label|title|subject|author|user|owner|"
    r"by|url|link|arn|runner|branch|tag|pr|index|status|conclusion|unit|units|version|time|day|weekday)$|^$"
)
_STATISTIC_KEY = re.compile(
    r"(?:^| )(?:min|max|mean|avg|average|median|std|stdev|stddev|sd|var|variance|cv|iqr|ci|range|err|error|"
    r"noise|low|high|lower|upper|[pq]\d+|\d+|count|total|iterations|iters|runs|rounds|reps|samples|duration|"
    r"latency|throughput|speedup|memory|mem|bytes|launches|temperature|temp|clock|mhz|power|load|util|"
    r"utilization|pct)$|(?<!x )\bvalues?$"
)
_LABEL_KEY = re.compile(r"(?:^| )(?:label|tag|title|description)$")
_AMOUNT_KEY = re.compile(r"(?:^| )(?:bytes|count|total|samples|temperature|[kmg]i?b)$")
_WORKLOAD = re.compile(
    r"(?:^| )(?:dtype|precision|layout|mode|backend|provider|impl|model|dataset|gpu|device|target)"
    r"(?: name| type)?$"
)
_TUNING = re.compile(r"warps|stages|block|tile|threads|split|group|config|gpus")
SHORT_FRACTION = re.compile(r"-?(?:0\.0*\d{1,3}|\d\.\d\d?|\d(?:\.\d)?e-\d+)")
_DIGEST_KEY = re.compile(r"(?:^| )(?:hash|digest|revision|fingerprint|checksum)$")


def words_of(key: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower())


def lasting_case_name(name: str) -> str:
    """Without what is new in every process: addresses of objects, UUIDs and temporary folders."""
    return _IN_CASE_NAME.sub("…", name)


def without_ids(text: str) -> str:
    """Leaves out ids, dates and temporary names. A plain number stays: it may be a size."""
    if re.fullmatch(r"[-+\d.e]+", text):
        return text
    shorter = _HEXADECIMAL.sub(lambda word: word[0] if _is_shape(word[0]) else "", _ID.sub("", text))
    return text if shorter == text else _tidy(shorter)


@lru_cache(maxsize=4096)
def without_run_marks(name: str) -> str:
    """For the name of a suite or a program: also leaves out `run-3` and `retry`."""
    name = without_ids(name)
    shorter = _COUNTER.sub("", name)
    return name if shorter == name else _tidy(shorter)


def file_label(name: str) -> str:
    """What a file's or a folder's name says of its cases: `report-bf16-2` says `bf16`."""
    words = re.findall(r"[^\W_]+(?:(?<=\d)\.\d+)*", without_run_marks(name).lower())
    kept: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        if word.isdecimal():
            is_size = len(word) < 10 and int(word) >= 128 and _is_power_of_two(word) and kept[-1:] == [before]
            if is_size or _names_a_setting(before):
                kept.append(word)
        elif _SETTING_VALUE.fullmatch(word) or not (_FILLER.fullmatch(word) or _looks_random(word)):
            kept.append(word)
    return "_".join(kept)


def settings_label(name: str) -> str:
    """Only the words that are known to be settings, for names that are often arbitrary or random."""
    return "_".join(word for word in file_label(name).split("_") if _SETTING_VALUE.fullmatch(word))


@lru_cache(maxsize=4096)
def is_per_run_key(key: str) -> bool:
    words = words_of(key)
    if "id" in words:
        owner = words[words.index("id") - 1]
        return owner in ("gpu", "device") or not _names_a_setting(owner)
    return bool(_RUN_KEY.search(" ".join(words)))


def counts_runs(key: str) -> bool:
    return bool(re.match(rf"(?:{_RUN}|process)\b", " ".join(words_of(key))))


def marks_a_run(key: str, value: str) -> bool:
    """`build` may be a number, or `debug`."""
    return is_per_run_key(key) and not settings_label(value)


def is_remark_key(key: str) -> bool:
    return is_per_run_key(key) or bool(_REMARK_KEY.search(" ".join(words_of(key))))


def is_dimension_key(key: str) -> bool:
    return any(map(_DIMENSION.fullmatch, words_of(key)))


def is_fraction_key(key: str) -> bool:
    return any(map(_FRACTION.fullmatch, words_of(key)))


def is_setting_key(key: str) -> bool:
    """Whether the key itself says so."""
    return may_be_setting_key(key) and any(map(_names_a_setting, words_of(key)))


@lru_cache(maxsize=4096)
def may_be_setting_key(key: str) -> bool:
    return not (is_remark_key(key) or split_unit(key)[1] or _STATISTIC_KEY.search(" ".join(words_of(key))))


def is_setting(key: str, values: Iterable[str]) -> bool:
    """Numbers with fractions are taken for measurements, unless the key says otherwise."""
    if not may_be_setting_key(key):
        return key.lower() in _RUN.split("|") and any(map(settings_label, values))
    if is_fraction_key(key):
        return True
    for value in values:
        numbers = cells.readings(value).values()
        if numbers and not any(number.is_integer() for number in numbers):
            return False
    return True


def look_measured(key: str, values: Sequence[str]) -> bool:
    """Numbers of four digits or more that are not round, and do not recur as a sweep's do."""
    if is_fraction_key(key) or 2 * len(set(values)) <= len(values):
        return False
    for value in values:
        number = max(cells.readings(value).values(), default=0.0)  # 1.024 may be 1024
        is_size = is_round(number) or (number.is_integer() and is_setting_key(key))
        if not is_size and len(f"{abs(number):.14e}".partition("e")[0].rstrip("0")) > len("1.23"):
            return True
    return False


def is_unclear(key: str, values: Sequence[str]) -> bool:
    """For a column that was not taken for a setting: whether it may be one after all."""
    words = " ".join(words_of(key))
    if _LABEL_KEY.search(words):
        return len(set(map(without_run_marks, values))) > 1
    are_short = all(map(SHORT_FRACTION.fullmatch, values))
    if may_be_setting_key(key):
        return are_short or is_setting(key, values)
    is_amount = bool(_AMOUNT_KEY.search(words))
    return is_amount and (are_round(values) or (are_short and words == "temperature"))


def is_workload(key: str, values: Iterable[str]) -> bool:
    """Whether a setting says what was run. One that a commit may tune, such as a tile's size, does not."""
    words = words_of(key)
    if any(map(_TUNING.fullmatch, words)):
        return False
    if not is_dimension_key(key):
        is_device_number = any(re.fullmatch(r"(?:\w+:)?\d+", value) for value in values)
        return bool(_WORKLOAD.search(" ".join(words))) and not is_device_number
    # `tokens` and `size` are as often counted by the run.
    return len(key) == 1 or are_round(v for v in values if cells.is_quantity(v) and len(v) > 2)


def setting_value(key: str, value: str) -> str:
    return value if _DIGEST_KEY.search(" ".join(words_of(key))) else without_ids(value)


def is_round(number: float) -> bool:
    """As sizes are, and measurements seldom."""
    return number in (1, 2, 4, 8) or (number > 0 and (number % 16 == 0 or number % 100 == 0))


def are_round(values: Iterable[str]) -> bool:
    return all(any(map(is_round, cells.readings(value).values())) for value in values)


def _names_a_setting(word: str) -> bool:
    return bool(_DIMENSION.fullmatch(word) or _CHOICE.fullmatch(word)) and word != "test"


def _is_shape(word: str) -> bool:
    """`16777216` and `b16d128` are made of the same characters as ids."""
    if word.isdecimal():
        return is_round(int(word))
    return all(map(_is_power_of_two, re.findall(r"\d+", word)))


def _is_power_of_two(digits: str) -> bool:
    return digits[0] != "0" and len(digits) < 20 and int(digits).bit_count() == 1


def _looks_random(word: str) -> bool:
    return len(word) >= 6 and "." not in word and len(re.findall(r"\d+", word)) > 1 and not _is_shape(word)


def _tidy(text: str) -> str:
    text = re.sub(r"\(\s*\)|\[\s*\]", "", text)
    return re.sub(r"([-_ ./])[-_ .]+", r"\1", text).strip("-_ ./")
