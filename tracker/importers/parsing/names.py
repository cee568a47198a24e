"""Makes a file's text fit to store, and names cases."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping

from tracker.names.case_names import benchmark_of, parameter_texts

MAX_NAME = 1000
MAX_MESSAGE = 2000
MAX_LOG = 8000

_COLOURS = re.compile(r"(?:\x1b|#x1B)\[[0-9;]*[A-Za-z]")  # pytest spells the escape as #x1B
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_ADDRESS = re.compile(r"(?<![\w.+%-])[\w.+%-]{1,64}@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}\b")
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r]")


def digest(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def clean_text(text: str) -> str:
    """Drops colour codes, control characters and e-mail addresses."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _CONTROLS.sub("", _COLOURS.sub("", text))).replace("\xa0", " ")
    if "@" in text:
        # The digest keeps two tests apart whose parameters are addresses.
        text = _ADDRESS.sub(lambda address: f"<address {digest(address[0], 6)}>", text)
    return text.strip()


def clean_name(text: str) -> str:
    text = clean_text(text).replace("\n", " ").replace("\t", " ")
    return text if len(text) <= MAX_NAME else f"{text[: MAX_NAME - 9]}…{digest(text)}"


def clean_message(text: str) -> str:
    return clean_text(text)[:MAX_MESSAGE]


def case_name(benchmark: str, parameters: Mapping[str, str]) -> str:
    """As a suite would name it: `softmax[dtype=bf16,n=1024]`. Empty parameters are left out."""
    listed = ",".join(f"{key}={value}" for key, value in sorted(parameters.items()) if value)
    return clean_name(f"{benchmark}[{listed}]" if listed else benchmark)


def with_parameter(name: str, key: str, value: str) -> str:
    """Among the name's own parameters if it has any, in their sorted order."""
    benchmark, words = benchmark_of(name), parameter_texts(name)
    if not (name.endswith("]") and re.match(r"[^,=()\[\]]+=", words[0])):
        benchmark, words = name, []
    words = sorted([*words, f"{key}={value or 'none'}"], key=lambda word: word.partition("=")[0])
    return clean_name(f"{benchmark}[{','.join(words)}]")


def guard_formula(text: str) -> str:
    """A spreadsheet shows the result as text, and `unguard_formula` undoes it."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
