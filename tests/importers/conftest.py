import itertools
import json
import textwrap
from pathlib import Path

import pytest

from tracker.importers.detect_format import read_input
from tracker.importers.parsing.input_file import FileError, InputFile, Options
from tracker.importers.run import import_files
from tracker.model.records import RunForgotten
from tracker.project.project import Project
from tracker.project.results import summarise


class Reader:
    """Saves a sample and reads it as `tracker import` would, short of the store."""

    def __init__(self, folder):
        self._folders = (folder / str(number) for number in itertools.count())

    def attempts(self, sample, file="results.csv", **options):
        path = sample if isinstance(sample, Path) else self._save(sample, file)
        self.file = InputFile.open(path, Options(**options))
        self.format, attempts = read_input(self.file)
        return list(attempts)

    def __call__(self, sample, file="results.csv", **options):
        return {result.case: result for result in summarise(self.attempts(sample, file, **options))}

    def values(self, sample, file="results.csv", **options):
        """Each case's first value, or its outcome if it has none."""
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


class Importer:
    """Imports samples into one store, in this process."""

    def __init__(self, root):
        self.root = root
        self._folders = (root / f"run-{number}" for number in itertools.count())

    @property
    def project(self):
        return Project.open(folder=self.root)

    def __call__(self, files, commit="a", **options):
        """One command, for a folder with these files."""
        folder = next(self._folders)
        for name, sample in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(sample if isinstance(sample, str) else json.dumps(sample))
        imports = list(import_files(self.project, [folder], Options(commit=commit, **options)))
        assert [imported.error for imported in imports] == [""] * len(files)
        return imports

    def forget(self, imported):
        self.project.store.add_record(RunForgotten(imported.run))

    def cases(self, commit="a"):
        """Each case's attempts: the first value of each, or its outcome."""
        found = {}
        for attempt in self.project.store.attempts(commits=[commit]):
            first = attempt.measurements[0].value if attempt.measurements else attempt.outcome
            found.setdefault(attempt.case, []).append(first)
        return {case: sorted(values) for case, values in found.items()}


@pytest.fixture
def store(tmp_path):
    return Importer(tmp_path)
