"""One comparison of the working tree, which another thread can cancel."""

import contextlib
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from tracker.cluster.interface import Cluster, Priority
from tracker.cluster.ray.kept_ray import KeptRay
from tracker.compare.commits import compare_commits
from tracker.compare.experiment import Experiment
from tracker.model.comparison import Comparison
from tracker.project.project import Project
from tracker.store import Store
from tracker.watch.syntax import check_syntax


@dataclass(frozen=True, kw_only=True)
class WatchOptions:
    base: str  # as it was typed: a branch may move
    suites_from: str | None
    targets: Sequence[str] | None
    patterns: Sequence[str] | None
    quick: bool
    skip: bool
    address: str | None
    experiment: Experiment


class Round:
    def __init__(self, options: WatchOptions, store: Store, ray: KeptRay) -> None:
        self._options, self._store, self._ray = options, store, ray
        self._stop = threading.Event()  # the session's, once there is one
        self._is_cancelled = False

    def cancel(self) -> None:
        self._is_cancelled = True
        self._stop.set()

    def judge(self, saved: Collection[str] | None) -> Comparison:
        """`saved` is None in the first round."""
        options = self._options
        project = replace(Project.open(self._store.location), store=self._store)
        repository = project.require_repository("--watch")
        if not self._has_other_python(project):  # whose syntax may be newer than ours
            check_syntax(repository, saved)
        return compare_commits(
            project,
            repository.resolve(options.base),
            None,
            targets=options.targets,
            patterns=options.patterns,
            quick=options.quick,
            suites_from=repository.resolve(options.suites_from) if options.suites_from else None,
            address=options.address,
            skip=options.skip,
            experiment=options.experiment,
            connect=self._connect,
            is_watched=True,
        )

    def _has_other_python(self, project: Project) -> bool:
        of_targets = [target.python for target in project.config.targets.values()]
        return any([self._options.experiment.head.python, project.config.python, *of_targets])

    @contextlib.contextmanager
    def _connect(self, address: str | None, priority: Priority, stop: threading.Event) -> Iterator[Cluster]:
        self._stop = stop
        if self._is_cancelled:
            stop.set()
        with self._ray.open_cluster(address, priority, stop) as cluster:
            yield cluster
