"""Carries messages as JSON lines on a socket. Pickle would let a benchmark's objects into the node."""

import contextlib
import json
import socket
from dataclasses import fields, is_dataclass
from typing import Any, Protocol

from tracker.harness.process import messages
from tracker.harness.process.messages import Message

_TYPE = "$type"
_TYPES = {
    name: kind for name, kind in vars(messages).items() if isinstance(kind, type) and is_dataclass(kind)
}


def _to_json(value: Any) -> dict[str, Any]:
    return {_TYPE: type(value).__name__} | {field.name: getattr(value, field.name) for field in fields(value)}


def _from_json(table: dict[str, Any]) -> Any:
    return _TYPES[table.pop(_TYPE)](**table) if _TYPE in table else table


def encode(message: Message) -> str:
    return json.dumps(message, default=_to_json)


def decode(text: str | bytes) -> Any:
    return json.loads(text, object_hook=_from_json)


class Peer(Protocol):
    def send(self, message: Message) -> None: ...

    def receive(self) -> Message: ...


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._unread = b""

    def fileno(self) -> int:
        return self._connection.fileno()

    def close(self) -> None:
        self._connection.close()

    def send(self, message: Message) -> None:
        # The first newline ends any line that a dying process left half written.
        line = b"\n" + encode(message).encode() + b"\n"
        with contextlib.suppress(OSError):  # the reader finds out that its peer has gone
            self._connection.sendall(line)

    def pump(self) -> None:
        """Waits for more bytes. Raises EOFError once the peer has gone."""
        try:
            data = self._connection.recv(1 << 20)
        except OSError:
            data = b""
        if not data:
            raise EOFError
        self._unread += data

    def take(self) -> Message | None:
        """A message that has already arrived."""
        while b"\n" in self._unread:
            line, self._unread = self._unread.split(b"\n", 1)
            with contextlib.suppress(ValueError):
                message: Message = decode(line)
                return message
        return None

    def receive(self) -> Message:
        while (message := self.take()) is None:
            self.pump()
        return message
