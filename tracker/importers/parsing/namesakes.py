"""Keeps apart the entries of one run that have the same name, where the file does not call them repeats."""

from collections import Counter
from collections.abc import Hashable

from tracker.importers.parsing.input_file import InputFile
from tracker.importers.parsing.names import with_parameter


class Namesakes:
    """Only their places tell them apart. Pooled, a slowdown in one would hide in the others' spread."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._seen: Counter[Hashable] = Counter()

    def next_name(self, case: str, *apart: Hashable) -> str:
        """Entries that differ in `apart` are told apart elsewhere, or are parts of one result."""
        self._seen[case, apart] += 1
        number = self._seen[case, apart]
        if number == 1:  # it keeps the plain name, and with it the stored series
            return case
        name = with_parameter(case, "entry", str(number))
        self._file.notice(
            f"entries share a name, so they are told apart by their order: {name}. "
            "If they are reruns, forget this run and import a file for each.",
            "namesakes",
        )
        return name
