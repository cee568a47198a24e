"""Messages between the node runner and a measured process: JSON lines on a socket."""

import contextlib
import json
import socket
from typing import Any

Message = dict[str, Any]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._unread = b""

    def fileno(self) -> int:
        return self._connection.fileno()

    def close(self) -> None:
        self._connection.close()

    def send(self, kind: str, /, **fields: Any) -> None:
        # The first newline ends any line that a dying process left half written.
        line = b"\n" + json.dumps({"kind": kind, **fields}).encode() + b"\n"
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
                message: Message = json.loads(line)
                return message
        return None

    def receive(self) -> Message:
        while (message := self.take()) is None:
            self.pump()
        return message
