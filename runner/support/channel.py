"""Messages between two processes that speak in turn: a line of JSON each, over a socket."""

import json
import select
import socket
from collections.abc import Sequence
from typing import Any

_CHUNK = 2**16
_MOST_DESCRIPTORS = 3


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self.descriptors: list[int] = []  # that came with the latest message

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        line = json.dumps(message).encode() + b"\n"
        sent = socket.send_fds(self._socket, [line], descriptors) if descriptors else 0
        self._socket.sendall(line[sent:])

    def is_ready(self, seconds: float, *also: int) -> bool:
        """Whether a message, the channel's end, or something on another descriptor comes within the time."""
        readable, _, _ = select.select([self._socket.fileno(), *also], [], [], seconds)
        return bool(readable)

    def receive(self) -> Any:
        """Raises `EOFError` if the other process has gone."""
        chunks: list[bytes] = []
        self.descriptors = []
        while not chunks or not chunks[-1].endswith(b"\n"):
            try:
                chunk, descriptors, _, _ = socket.recv_fds(self._socket, _CHUNK, _MOST_DESCRIPTORS)
            except ConnectionError:
                raise EOFError from None
            if not chunk:
                raise EOFError
            chunks.append(chunk)
            self.descriptors += descriptors
        return json.loads(b"".join(chunks))

    def close(self) -> None:
        self._socket.close()
