"""Reading files inside a task, so that every one ends with a status and a reason."""

import contextlib
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from enum import StrEnum
from typing import NamedTuple

from conceptdet.images.failures import NotAnImage, Unreadable
from conceptdet.images.picture import Picture
from conceptdet.images.reader import decode
from conceptdet.spark.task import is_retry
from conceptdet.storage.location import Location
from conceptdet.storage.pictures import GuardedDecoder, read_image_bytes

HANG_SECONDS = 60
_READS_AHEAD = 8
_BYTES_AHEAD = 2**27
_ABOUT_ONE_OBJECT = ("ACCESS_DENIED", "InvalidObjectState", "INVALID_OBJECT_STATE")


class Status(StrEnum):
    OK = "ok"
    DAMAGED = "damaged"
    """It will fail again until the file changes."""
    UNAVAILABLE = "unavailable"
    """It could not be fetched this time."""
    SKIPPED = "skipped"
    """It is no image."""


class Failure(NamedTuple):
    status: Status
    reason: str


def fetch_all(files: Iterable[tuple[str, int]]) -> Iterator[bytes | Failure]:
    """The bytes of each (uri, size), in order. A store's are fetched ahead, to hide its latency."""
    ahead: deque[tuple[Future[bytes | Failure], int]] = deque()
    with ThreadPoolExecutor(_READS_AHEAD) as pool:
        for uri, size in files:
            location = Location(uri)
            if location.is_local and not ahead:
                yield _fetch(location, size)
                continue
            ahead.append((pool.submit(_fetch, location, size), size))
            while len(ahead) > _READS_AHEAD or sum(size for _, size in ahead) > _BYTES_AHEAD:
                yield ahead.popleft()[0].result()
        for future, _ in ahead:
            yield future.result()


def _fetch(location: Location, size: int) -> bytes | Failure:
    try:
        return read_image_bytes(location, size)
    except (Unreadable, NotAnImage) as error:
        return _failure(error)
    except FileNotFoundError:
        return Failure(Status.UNAVAILABLE, "no longer there")
    except OSError as error:
        # A store that is down says nothing about this image: the job must stop, not go on.
        if not (location.is_local or any(word in str(error) for word in _ABOUT_ONE_OBJECT)):
            raise
        is_refused = isinstance(error, PermissionError) or not location.is_local
        return Failure(Status.UNAVAILABLE, "no permission" if is_refused else "read error")


@contextlib.contextmanager
def decoding() -> Iterator[Callable[[bytes, str], Picture | Failure]]:
    """A decoder for one task.

    The first attempt decodes in the worker, at full speed. A native decoder that crashes takes the
    worker with it, as does the alarm if it hangs. Spark then tries the task again, and that attempt
    decodes in a child process, which singles out the file.
    """
    with contextlib.ExitStack() as stack:
        read: Callable[[bytes, str], Picture] = _decode_or_die
        if is_retry():
            read = stack.enter_context(contextlib.closing(GuardedDecoder())).decode

        def attempt(data: bytes, uri: str) -> Picture | Failure:
            try:
                return read(data, Location(uri).name)
            except (Unreadable, NotAnImage) as error:
                return _failure(error)

        yield attempt


def _decode_or_die(data: bytes, name: str) -> Picture:
    signal.alarm(HANG_SECONDS)
    try:
        return decode(data, name)
    finally:
        signal.alarm(0)


def _failure(error: Unreadable | NotAnImage) -> Failure:
    return Failure(Status.SKIPPED if isinstance(error, NotAnImage) else Status.DAMAGED, str(error))
