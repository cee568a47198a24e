"""What an attempt ran, and how. The store keeps these facts as text by name, beside an importer's own."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

Value = TypeVar("Value")


class _Fact(Generic[Value]):
    """Read only when it is asked for, since a comparison may hold a hundred thousand attempts."""

    def __init__(self, read: Callable[[str], Value], absent: Value) -> None:
        self._read, self._absent = read, absent

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, details: "Details", _: type) -> Value:
        try:
            return self._read(details.stored[self._name])
        except (KeyError, ValueError):  # an imported file may use one of our names for something else
            return self._absent

    def __set__(self, details: "Details", value: Value) -> None:
        if value != self._absent:
            text = "yes" if value is True else str(value)
            details.stored = {**details.stored, self._name: text}


class Details:
    __slots__ = ("stored",)

    # The case.
    source = _Fact(str, "")  # a hash of the benchmark's own code
    script = _Fact(str, "")  # a hash of a script's own files and its arguments
    suites_from = _Fact(str, "")  # the commit whose benchmark it was, if that is another
    inputs = _Fact(str, "")  # the types and shapes of the tensors that a script's call holds
    reference = _Fact(str, "")  # "none" where nothing checked the result
    variant = _Fact(str, "")
    autotune = _Fact(str, "")
    flops = _Fact[float | None](float, None)
    bytes = _Fact[float | None](float, None)
    dtype = _Fact(str, "")
    output_types = _Fact(str, "")
    outputs = _Fact(str, "")  # a digest of what a call with no reference computed
    error = _Fact[float | None](float, None)
    # Its GPU code.
    fingerprint = _Fact(str, "")
    kernel_code = _Fact(str, "")  # see kernel_code.py
    # Its host's work.
    python_calls = _Fact(str, "")  # see python_calls.py
    # The measurement.
    seed = _Fact[int | None](int, None)  # the two attempts of a pair have the same
    wave = _Fact(str, "")
    screened = _Fact(bool, False)
    timed = _Fact(str, "")  # which calls were samples, if not all
    rounds = _Fact(int, 0)
    clock_mhz = _Fact[float | None](float, None)
    throttled = _Fact(str, "")  # the card's reasons
    # A CI job.
    url = _Fact(str, "")

    def __init__(self, stored: Mapping[str, str] | None = None) -> None:
        self.stored: Mapping[str, str] = stored or {}
