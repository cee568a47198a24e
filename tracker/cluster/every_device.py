"""Puts one question to each of a target's devices."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic

from tracker.cluster.device_pool import DevicePool
from tracker.cluster.remote_device import RemoteDevice
from tracker.errors import InfraError, Interrupted
from tracker.model.work import DeviceId, ProfilerError
from tracker.node.calls import Answer

_MOST_THREADS = 4096
_PATIENCE_SECONDS = 20  # for a device that is not granted, once the last one was
_PAUSE_SECONDS = 0.2


@dataclass
class Survey(Generic[Answer]):
    answers: dict[DeviceId, Answer] = field(default_factory=dict)
    faults: dict[DeviceId, str] = field(default_factory=dict)
    unreached: int = 0  # devices that other jobs held
    profiler_fault: str = ""  # after which the devices were timed with events


def ask_every_device(pool: DevicePool, question: Callable[[RemoteDevice], Answer]) -> Survey[Answer]:
    """Side by side. Each is held to the end, since Ray would offer a freed one again."""
    asked: dict[RemoteDevice, Future[Answer]] = {}
    tried_again: set[DeviceId | None] = set()
    last_grant = time.monotonic()
    with ThreadPoolExecutor(_MOST_THREADS) as threads:
        while True:
            for device, future in list(asked.items()):
                error = future.exception() if future.done() else None
                if isinstance(error, ProfilerError) and device.id not in tried_again:
                    tried_again.add(device.id)
                    pool.fail(device, error)
                    del asked[device]
                    last_grant = time.monotonic()
            total = sum(map(pool.capacity, pool.nodes()))
            if len(asked) < total:
                pool.adjust(total, asked, lambda _: ())
                for device in pool.ready(asked):
                    asked[device], last_grant = threads.submit(question, device), time.monotonic()
            is_waiting = len(asked) < total and time.monotonic() - last_grant < _PATIENCE_SECONDS
            if not is_waiting and all(
                _is_settled(answer, d.id in tried_again) for d, answer in asked.items()
            ):
                break
            if pool.stop.wait(_PAUSE_SECONDS):
                raise Interrupted
    survey = Survey[Answer](
        faults=dict(pool.health.set_aside),
        unreached=max(0, total - len(asked)),
        profiler_fault=pool.profiler_fault,
    )
    for device, future in asked.items():
        assert device.id
        try:
            survey.answers[device.id] = future.result()
        except InfraError as fault:
            survey.faults[device.id] = str(fault)
    pool.close()
    return survey


def _is_settled(future: Future[Answer], was_tried_again: bool) -> bool:
    return future.done() and (was_tried_again or not isinstance(future.exception(), ProfilerError))
