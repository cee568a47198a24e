"""The devices that a run holds, and the sharing of work among them."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tracker.config import Config, TargetConfig
from tracker.errors import InfraError
from tracker.pipeline.bench import Bench
from tracker.pipeline.progress import RunProgress
from tracker.scheduling.cluster import Slot, live_nodes
from tracker.scheduling.guarded import Interrupted
from tracker.scheduling.nodes import Node, NoNodeError, default_selector, serving
from tracker.targets import target_named

_log = logging.getLogger(__name__)
_MOST_FAULTS = 2  # of one node in a run, before it is set aside

Piece = TypeVar("Piece")


class Fleet:
    """Holds one target's devices at a time, so that two runs cannot each wait for the other's."""

    def __init__(
        self,
        config: Config,
        *,
        embedded: bool,
        variables: Mapping[str, str],
        make_bench: Callable[[Slot, str], Bench],
        progress: RunProgress,
        stop: threading.Event,
    ) -> None:
        self._config, self._embedded, self._variables = config, embedded, variables
        self._make_bench, self._progress, self._stop = make_bench, progress, stop
        self._benches: list[Bench] = []
        self._faults: dict[tuple[str, str], list[str]] = {}

    def close(self) -> None:
        benches, self._benches = self._benches, []
        for bench in benches:
            bench.slot.close()

    def size(self, target: str) -> int:
        return sum(self._devices(node, target) for node in self._nodes(target))

    def rename(self, target: str) -> None:
        """Keeps the devices that were taken to find out what they are."""
        for bench in self._benches:
            bench.target = target

    def share(self, target: str, pieces: Sequence[Piece], work: Callable[[Bench, Piece], None]) -> None:
        """Has each piece done on some device. A piece whose device fails goes to another."""
        waiting = deque(pieces)
        while waiting:
            benches = self._hold(target, len(waiting))
            with ThreadPoolExecutor(len(benches)) as threads:
                shifts = [threads.submit(self._work_through, bench, waiting, work) for bench in benches]
            for shift in shifts:
                shift.result()

    def _work_through(
        self, bench: Bench, waiting: deque[Piece], work: Callable[[Bench, Piece], None]
    ) -> None:
        taken: list[Piece] = []
        try:
            while waiting:
                if self._stop.is_set():
                    raise Interrupted
                if not bench.slot.is_open(wait=0.2):
                    continue
                try:
                    taken = [waiting.popleft()]
                except IndexError:
                    break
                work(bench, taken[0])
                taken = []
        except InfraError as error:
            waiting.extendleft(taken)
            node = bench.slot.node
            faults = self._faults.setdefault((node.id, bench.target), [])
            if str(error) not in faults:
                _log.warning("%s: a job on %s stopped: %s", bench.target, node.host, error)
            faults.append(str(error))
            self._benches.remove(bench)
            bench.slot.close()
        except BaseException:
            waiting.clear()  # the other devices stop after their present piece
            raise

    def _hold(self, target: str, wanted: int) -> list[Bench]:
        if any(bench.target != target for bench in self._benches):
            self.close()
        for node in self._await_nodes(target):
            held = sum(bench.slot.node.id == node.id for bench in self._benches)
            for _ in range(min(self._devices(node, target) - held, wanted - len(self._benches))):
                slot = Slot(node, gpu=target_named(target).is_gpu, variables=self._variables, stop=self._stop)
                self._benches.append(self._make_bench(slot, target))
                self._progress.update(status=f"{target}: waiting for a device")
        return self._benches[:wanted]

    def _await_nodes(self, target: str) -> list[Node]:
        deadline = time.monotonic() + self._settings(target).wait
        while not (nodes := self._nodes(target)):
            faults = [faults[-1] for (_, failed), faults in self._faults.items() if failed == target]
            if self._embedded or time.monotonic() >= deadline:
                if faults:
                    raise InfraError(f"no node could serve {target}: {faults[-1]}")
                raise NoNodeError(self._why_no_node(target))
            self._progress.update(status=f"{target}: waiting for a node to join")
            if self._stop.wait(1):
                raise Interrupted
        return nodes

    def _nodes(self, target: str) -> list[Node]:
        """Those with the fewest faults first."""
        nodes = serving(live_nodes(), self._selector(target), gpu=target_named(target).is_gpu)
        faults = {node.id: len(self._faults.get((node.id, target), ())) for node in nodes}
        return sorted(
            (node for node in nodes if faults[node.id] < _MOST_FAULTS), key=lambda node: faults[node.id]
        )

    def _devices(self, node: Node, target: str) -> int:
        return node.gpus if target_named(target).is_gpu else 1

    def _settings(self, target: str) -> TargetConfig:
        return self._config.targets.get(target, TargetConfig())

    def _selector(self, target: str) -> Mapping[str, str]:
        return {} if self._embedded else self._settings(target).labels or default_selector(target)

    def _why_no_node(self, target: str) -> str:
        if self._embedded:
            return f"this machine has no GPU for {target}. Join a cluster with --address, or use --target cpu"
        labels = " and ".join(f"{key}={rule}" for key, rule in self._selector(target).items())
        device = "a GPU" if target_named(target).is_gpu else "a CPU"
        return f"no node of the cluster has {device}{f' and {labels}' if labels else ''}, as {target} needs"
