"""What became of each imported file."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracker.importers.parsing.input_file import FileError
from tracker.model.facts import Outcome
from tracker.names.commit_ids import short_commit
from tracker.output.text import printable
from tracker.units import counted


@dataclass
class Imported:
    file: str
    format: str = ""
    run: str = ""  # the run that holds its results; an earlier one if it has nothing new
    outcomes: Counter[Outcome] = field(default_factory=Counter)  # of the attempts that were stored now
    commits: set[str] = field(default_factory=set)
    targets: set[str] = field(default_factory=set)
    error: str = ""

    @classmethod
    def refused(cls, path: Path, error: FileError) -> "Imported":
        place = f"{path}, line {error.line}" if error.line else path
        return cls(str(path), error=f"{place}: {error}")

    def refusal(self) -> str:
        return f"Error: {printable(self.error)} Nothing in this file was imported."

    def summary(self) -> str:
        if not self.outcomes:
            return printable(f"{self.file}: already imported, as run {self.run}")
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in self.outcomes.most_common())
        commits = (
            short_commit(min(self.commits)) if len(self.commits) == 1 else f"{len(self.commits):,} commits"
        )
        targets = (
            ", ".join(sorted(self.targets)) if len(self.targets) <= 4 else f"{len(self.targets):,} targets"
        )
        attempts = f"{counted(self.outcomes.total(), 'attempt')} ({outcomes})"
        return printable(
            f"{self.file} ({self.format}): {attempts} at {commits} on {targets}, as run {self.run}"
        )

    def document(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "format": self.format or None,
            "run": self.run or None,
            "attempts": self.outcomes.total(),
            "error": self.error or None,
        }
