"""Waits for a message from any of several processes."""

import select
import threading
import time
from collections.abc import Sequence

from tracker.errors import Interrupted
from tracker.harness.process.channel import Channel
from tracker.harness.process.messages import Exited, Message


def next_message(
    channels: Sequence[Channel], deadline: float, stop: threading.Event
) -> tuple[int, Message] | None:
    """The next message and its channel's index; None at the deadline. A closed channel counts as Exited."""
    while True:
        for index, channel in enumerate(channels):
            if message := channel.take():
                return index, message
        if stop.is_set():
            raise Interrupted
        remaining = deadline - time.monotonic()
        poller = select.poll()  # select() cannot take the high descriptors of a Ray worker
        for channel in channels:
            poller.register(channel, select.POLLIN)
        readable = {descriptor for descriptor, _ in poller.poll(1000 * min(max(remaining, 0), 0.2))}
        if not readable and remaining <= 0:
            return None
        for index, channel in enumerate(channels):
            if channel.fileno() in readable:
                try:
                    channel.pump()
                except EOFError:
                    return index, Exited(None)
