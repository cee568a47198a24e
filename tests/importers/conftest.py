import itertools
import json
import textwrap
from pathlib import Path

import pytest

from tracker.history.results import summarise
from tracker.importers.formats import read_source
from tracker.importers.source import FileError, Options, Source


class Reader:
    """Saves a sample and reads it as `tracker import` would, short of the store."""

    def __init__(self, folder):
        self._folders = (folder / str(number) for number in itertools.count())

    def attempts(self, sample, file="results.csv", **options):
        path = sample if isinstance(sample, Path) else self._save(sample, file)
        self.source = Source.open(path, Options(**options))
        self.format, attempts = read_source(self.source)
        return list(attempts)

    def __call__(self, sample, file="results.csv", **options):
        return {result.case: result for result in summarise(self.attempts(sample, file, **options))}

    def values(self, sample, file="results.csv", **options):
        """Each case's first figure, or its outcome if it has none."""
        return {
            case: next((found.value for found in result.metrics.values()), result.outcome)
            for case, result in self(sample, file, **options).items()
        }

    def refusal(self, sample, file="results.csv", **options):
        with pytest.raises(FileError) as caught:
            self.attempts(sample, file, **options)
        return f"line {caught.value.line}: {caught.value}"

    def _save(self, sample, file):
        if isinstance(sample, dict | list):
            sample = json.dumps(sample, indent=1)
        if isinstance(sample, str):
            sample = textwrap.dedent(sample).removeprefix("\n").encode()
        folder = next(self._folders)
        folder.mkdir()
        (folder / file).write_bytes(sample)
        return folder / file


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("samples"))
