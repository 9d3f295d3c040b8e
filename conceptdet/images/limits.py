"""How large an image may be. Both limits are checked before memory is taken."""

from conceptdet.images.failures import Unreadable

MAX_PIXELS = 100_000_000
"""In one frame. The largest radiographs have 60 million."""

MAX_FILE_BYTES = 2**30


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unreadable(f"over the limit of {MAX_PIXELS // 10**6} megapixels")


def check_file_bytes(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Unreadable(f"over the limit of {MAX_FILE_BYTES // 2**30} GiB")
