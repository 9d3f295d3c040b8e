"""Decoding in a child process, so that a file which crashes or hangs a decoder can be named.

The child is a fresh interpreter, since a fork of a process with threads is not safe. Over a socket
it is sent a file's name and bytes, and answers with an outcome, a detail and the pixels.
"""

import json
import math
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
from typing import Self

import numpy as np

from conceptdet.errors import JobError
from conceptdet.images.failures import CRASHED, HUNG, NotAnImage, Unreadable
from conceptdet.images.picture import Picture
from conceptdet.images.reader import decode

DECODE_SECONDS = 120
_START_SECONDS = 120
_FAILURES = {kind.__name__: kind for kind in (Unreadable, NotAnImage, MemoryError, ImportError)}
_LENGTHS = struct.Struct("<QQ")


class GuardedDecoder:
    """`decode` with a time limit, in a child that serves file after file. For one thread."""

    def __init__(self, seconds: float = DECODE_SECONDS) -> None:
        self.seconds = seconds
        self.child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def decode(self, data: bytes, name: str = "") -> Picture:
        is_fresh = self.child is None
        try:
            (outcome, detail), pixels = self._ask(data, name)
        except TimeoutError:
            raise Unreadable(HUNG) from None
        except ConnectionError:
            if is_fresh:
                raise Unreadable(CRASHED) from None
            # The child may have been killed while idle, or harmed by an earlier file.
            return self.decode(data, name)
        if outcome in _FAILURES:
            raise _FAILURES[outcome](detail)
        return Picture(np.frombuffer(pixels, np.uint8).reshape(detail))

    def close(self) -> None:
        if self.child:
            self.child.kill()
            self.child.wait()
            self._channel.close()
            self.child = None

    def _ask(self, data: bytes, name: str) -> tuple[list, bytearray]:
        try:
            if self.child is None:
                self._start()
            self._channel.settimeout(self.seconds)
            _send(self._channel, [name, self.seconds], data)
            return _receive(self._channel)
        except BaseException:
            self.close()  # Else a late answer would be taken for the next file's.
            raise

    def _start(self) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,  # In a Spark worker, this may be the line to the JVM.
                # Spark puts the files that a job ships on the worker's path, not in its variables.
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self._channel.settimeout(_START_SECONDS)
        try:
            _receive(self._channel)
        except OSError as error:
            raise JobError(f"the decoder's process did not start from {sys.executable}") from error


def _send(channel: socket.socket, words: list, payload: bytes | memoryview = b"") -> None:
    head = json.dumps(words).encode()
    channel.sendall(_LENGTHS.pack(len(head), len(payload)) + head)
    if payload:
        channel.sendall(payload)


def _receive(channel: socket.socket) -> tuple[list, bytearray]:
    head, payload = _LENGTHS.unpack(_read(channel, _LENGTHS.size))
    return json.loads(_read(channel, head)), _read(channel, payload)


def _read(channel: socket.socket, size: int) -> bytearray:
    buffer = bytearray(size)
    rest = memoryview(buffer)
    while rest:
        if not (received := channel.recv_into(rest)):
            raise ConnectionResetError
        rest = rest[received:]
    return buffer


def _answer(channel: socket.socket) -> None:
    (name, seconds), received = _receive(channel)
    data = bytes(received)
    del received
    signal.alarm(math.ceil(2 * seconds))  # Ends a hung child whose parent has died.
    try:
        pixels = decode(data, name).pixels
    except tuple(_FAILURES.values()) as error:
        outcome = next(key for key, kind in _FAILURES.items() if isinstance(error, kind))
        _send(channel, [outcome, str(error)])
    else:
        _send(channel, ["Picture", pixels.shape], pixels.reshape(-1).data)
    signal.alarm(0)


def _serve() -> None:
    """Until the parent closes the socket, which raises and so ends the process."""
    # A dying decoder's last words are noise, and its core would hold a patient's data.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    channel = socket.socket(fileno=sys.stdin.fileno())
    _send(channel, [])
    while True:
        _answer(channel)


if __name__ == "__main__":
    _serve()
