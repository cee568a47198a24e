"""The Ray actor that holds a device. Work runs in a thread, so that polls are answered meanwhile."""

import os
import queue
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import ray

from tracker import __version__
from tracker.errors import TrackerError
from tracker.scheduling.device import Device
from tracker.scheduling.guarded import Interrupted

Event = tuple[str, Any]  # "status", "attempt", and at last "result" or "error"

_ABANDONED_SECONDS = 120  # with no poll during work: the driver or the way to it is gone


class DeviceActor:
    def open(self, gpu: bool, devices_on_node: int, variables: Mapping[str, str]) -> tuple[str, str]:
        """Returns the version of Kernel Tracker on this node, and the number of the GPU that Ray gave."""
        os.environ.update(variables)
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._thread = ThreadPoolExecutor(1)
        self._job: Future[None] | None = None
        self._polled = time.monotonic()
        number = str(ray.get_gpu_ids()[0]) if gpu else ""
        self._device = Device(
            gpu=number or None,
            node=ray.get_runtime_context().get_node_id()[:8],
            devices_on_node=devices_on_node,
            report=lambda status: self._emit("status", status),
        )
        threading.Thread(target=self._watch, args=[os.getppid()], daemon=True).start()
        return __version__, number

    def begin(self, method: str, arguments: tuple[Any, ...]) -> None:
        """Starts a method of the device."""
        self._polled = time.monotonic()
        if method == "measure":
            arguments += (lambda index, attempt: self._emit("attempt", (index, attempt)),)
        self._job = self._thread.submit(self._work, method, arguments)

    def poll(self, seconds: float) -> list[Event]:
        self._polled = time.monotonic()
        try:
            events = [self._events.get(timeout=seconds)]
        except queue.Empty:
            return []
        if events[0][0] in ("status", "attempt"):
            time.sleep(0.05)  # a wave's attempts end close together, and each poll takes a core
        while not self._events.empty():
            events.append(self._events.get())
        return events

    def close(self) -> list[Event]:
        """Ends all work and all processes, and returns the events that were not yet fetched."""
        self._device.stop.set()
        self._thread.shutdown()
        self._device.close()
        return self.poll(0)

    def _emit(self, kind: str, value: Any) -> None:
        self._events.put((kind, value))

    def _watch(self, raylet: int) -> None:
        """Ray lets a worker run on without its raylet, while its GPU may be given out again."""
        while os.getppid() == raylet:
            if self._job and not self._job.done() and time.monotonic() - self._polled > _ABANDONED_SECONDS:
                self._device.stop.set()
            time.sleep(0.5)
        os._exit(1)  # the guards end our processes

    def _work(self, method: str, arguments: tuple[Any, ...]) -> None:
        try:
            self._events.put(("result", getattr(self._device, method)(*arguments)))
        except Interrupted:
            self._device.close()
            self._events.put(("error", "the node stopped, because it no longer heard from the driver"))
        except TrackerError as error:
            self._events.put(("error", str(error)))
        except OSError as error:
            place = f" ({error.filename})" if error.filename else ""
            self._events.put(("error", f"{error.strerror or error}{place}"))
        except Exception as error:
            self._events.put(("error", f"{type(error).__name__}: {error}"))
