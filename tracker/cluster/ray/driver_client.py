"""The command's end of the connection to Ray's driver."""

import contextlib
import itertools
import queue
import re
import threading
import time
from collections.abc import Iterator
from typing import Any, cast

from tracker.cluster.nodes import ClusterLostError
from tracker.cluster.ray.driver_process import DriverProcess
from tracker.cluster.ray.requests import Answered, DriverRequest
from tracker.cluster.ray.versions import version_advice
from tracker.errors import InfraError, Interrupted
from tracker.node.calls import Answer

_START_SECONDS = 180
_SILENCE_SECONDS = 90  # Ray itself gives a head 60 s to come back
_PARTING_SECONDS = 5  # for an answer, once the run has been interrupted
_REFUSED = re.compile(
    r"ConnectionError|Failed to connect to Ray"
)  # all that an older Ray says of a wrong token


class DriverClient:
    """Sends requests to the driver's process, from any thread, and never waits for ever."""

    def __init__(self, process: DriverProcess, stop: threading.Event) -> None:
        process.start()
        self._process, self._pipe, self._stop = process, process.pipe, stop
        self.address, self.variables, self.scratch = process.address, process.variables, process.scratch
        self._numbers, self._sending = itertools.count(1), threading.Lock()
        self._replies: dict[int, queue.SimpleQueue[object]] = {0: queue.SimpleQueue()}
        self._gone = threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return not self._gone.is_set()

    def await_start(self) -> None:
        try:
            self._answer(self._receive(0), _SILENCE_SECONDS if self.address else _START_SECONDS, parting=0)
        except InfraError as error:
            self._gone.set()
            last_words = self._process.last_words()
            why = last_words or "it does not answer" if isinstance(error, ClusterLostError) else error
            what = f"join the Ray cluster at {self.address}" if self.address else "start Ray"
            advice = version_advice(str(why))
            if self.address and _REFUSED.match(str(why)):
                advice = ". Its port is open, so check the token in RAY_AUTH_TOKEN."
            raise InfraError(f"Cannot {what}: {why}{advice}") from None

    def call(self, request: DriverRequest[Answer]) -> Answer:
        return cast(Answer, self._answer(self.replies(request), _SILENCE_SECONDS))

    def replies(self, request: DriverRequest[Any]) -> Iterator[object]:
        """As they come, with None after each short silence. Raises the InfraError that ends them."""
        self._replies[number := next(self._numbers)] = queue.SimpleQueue()
        with self._sending, contextlib.suppress(OSError):
            self._pipe.send((number, request))
        return self._receive(number)

    def close(self) -> None:
        self._process.close()

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                number, reply = self._pipe.recv()
                if replies := self._replies.get(number):
                    replies.put(reply)
        self._gone.set()

    def _receive(self, number: int) -> Iterator[object]:
        replies = self._replies[number]
        try:
            while not (self._gone.is_set() and replies.empty()):
                try:
                    reply = replies.get(timeout=0.2)
                except queue.Empty:
                    reply = None
                if isinstance(reply, InfraError):
                    raise reply
                yield reply
        finally:
            del self._replies[number]
        raise self._give_up()

    def _answer(self, replies: Iterator[object], seconds: float, parting: float = _PARTING_SECONDS) -> object:
        deadline = time.monotonic() + seconds
        for reply in replies:
            if isinstance(reply, Answered):
                return reply.value
            if self._stop.is_set():
                deadline = min(deadline, time.monotonic() + parting)
            if time.monotonic() > deadline:
                break
        raise self._give_up()

    def _give_up(self) -> BaseException:
        self._gone.set()
        self._process.abandon()
        if self._stop.is_set():
            return Interrupted()
        lost = f"the Ray cluster at {self.address} no longer answers"
        return ClusterLostError(lost if self.address else "the embedded Ray died")
