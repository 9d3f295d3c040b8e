"""Decoding many files on one machine's cores, for work that has no Spark."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import LifoQueue
from typing import TypeVar

from conceptdet.images.failures import NotAnImage, Unreadable
from conceptdet.images.picture import Picture
from conceptdet.storage.location import Location
from conceptdet.storage.pictures import GuardedDecoder, read_image_bytes

Result = TypeVar("Result")


def map_pictures(
    work: Callable[[Picture], Result], files: Iterable[Location], workers: int
) -> Iterator[Result | Unreadable | NotAnImage]:
    """For each file in order, `work` on its picture, or else why it has none."""
    idle: LifoQueue[GuardedDecoder] = LifoQueue()

    def attempt(file: Location) -> Result | Unreadable | NotAnImage:
        decoder = idle.get()
        try:
            return work(decoder.decode(_fetch(file), file.name))
        except (Unreadable, NotAnImage) as error:
            return error
        finally:
            idle.put(decoder)

    with contextlib.ExitStack() as stack:
        for _ in range(workers):
            idle.put(stack.enter_context(GuardedDecoder()))
        pool = stack.enter_context(ThreadPoolExecutor(workers))
        ahead: deque[Future[Result | Unreadable | NotAnImage]] = deque()
        for file in files:
            ahead.append(pool.submit(attempt, file))
            if len(ahead) > 4 * workers:
                yield ahead.popleft().result()
        for future in ahead:
            yield future.result()


def _fetch(file: Location) -> bytes:
    # Any other OSError, such as a store that is down, says nothing of this file and ends the job.
    try:
        return read_image_bytes(file)
    except FileNotFoundError:
        raise Unreadable("no longer there") from None
    except PermissionError:
        raise Unreadable("no permission") from None
