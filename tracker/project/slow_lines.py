"""The source lines behind a case's slowdown, from its attempts' line counts and the repository's files."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from tracker.model.facts import Attempt
from tracker.model.kernel_code import KernelCode, file_digest, kernel_code_of
from tracker.model.source_lines import SourceLine
from tracker.output.kernel_changes import changed_kernels
from tracker.project.project import Project
from tracker.source.blame import blame
from tracker.source.edits import Version
from tracker.source.tallies import KernelSide

_NOTABLE_SHARE = 0.15  # of the time that the call's kernels gained
_MOST_LINES = 5


class SlowLines:
    """Many cases share a kernel, so it reads each file and blames each pair of kernels once."""

    def __init__(self, project: Project) -> None:
        self._repository = project.repository
        self._versions: dict[tuple[str, str], Version | None] = {}
        self._blamed: dict[str, list[SourceLine]] = {}

    def between(self, base: Sequence[Attempt], head: Sequence[Attempt]) -> tuple[SourceLine, ...]:
        """For the passing attempts of one case. The kernel that lost most time comes first."""
        before, after = _last_with_code(base), _last_with_code(head)
        if not (before and after and self._repository):
            return ()
        extra = _kernel_times(head)
        extra.subtract(_kernel_times(base))
        least = _NOTABLE_SHARE * (+extra).total()
        slowest = [name for name, _ in extra.most_common()]
        lines: dict[tuple[str, int], SourceLine] = {}
        for old, new in changed_kernels(kernel_code_of(before.facts), kernel_code_of(after.facts), slowest):
            if old.code == new.code or (new.name in extra and extra[new.name] < least):
                continue
            key = repr([(kernel.name, kernel.code, kernel.block, kernel.lines) for kernel in (old, new)])
            if key not in self._blamed:
                self._blamed[key] = self._blame(old, new, before, after)
            for line in self._blamed[key]:
                lines.setdefault((line.path, line.line), line)
        return tuple(lines.values())[:_MOST_LINES]

    def _blame(self, old: KernelCode, new: KernelCode, base: Attempt, head: Attempt) -> list[SourceLine]:
        old_digests, new_digests = old.lines.unpacked()[0], new.lines.unpacked()[0]
        before, after = self._side(old, base), self._side(new, head)
        for path in old_digests.keys() & new_digests.keys():
            is_read = path in before.files and path in after.files
            if old_digests[path] != new_digests[path] and not is_read:
                return []  # it may hold the edit that matters
        return blame(before, after)

    def _side(self, kernel: KernelCode, attempt: Attempt) -> KernelSide:
        digests, counts = kernel.lines.unpacked()
        files = {}
        for path, digest in digests.items():
            if version := self._version(attempt, path, digest):
                files[path] = version
        return KernelSide(kernel, counts, files)

    def _version(self, attempt: Attempt, path: str, digest: str) -> Version | None:
        """The file as it was measured. A working tree may have been edited since."""
        if (path, digest) not in self._versions:
            self._versions[path, digest] = None
            for content in self._contents(attempt, path):
                if content is not None and file_digest(content) == digest:
                    self._versions[path, digest] = Version(path, content.decode("utf-8-sig", "replace"))
                    break
        return self._versions[path, digest]

    def _contents(self, attempt: Attempt, path: str) -> Iterator[bytes | None]:
        repository = self._repository
        assert repository
        if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
            return
        with contextlib.suppress(OSError, ValueError):
            if (repository.root / path).is_file():
                yield (repository.root / path).read_bytes()
        for commit in (attempt.commit, attempt.facts.suites_from):
            if commit.isalnum():
                yield repository.read_file(commit, path)


def _last_with_code(attempts: Sequence[Attempt]) -> Attempt | None:
    """A screened attempt of a script has kernels whose instructions were not counted."""
    for attempt in reversed(attempts):
        if any(kernel.lines.files for kernel in kernel_code_of(attempt.facts)):
            return attempt
    return None


def _kernel_times(attempts: Sequence[Attempt]) -> Counter[str]:
    """In nanoseconds, on average."""
    traced = [attempt for attempt in attempts if attempt.kernels]
    times: Counter[str] = Counter()
    for attempt in traced:
        for kernel in attempt.kernels:
            times[kernel.name] += round(1e9 * kernel.time / len(traced))
    return times
