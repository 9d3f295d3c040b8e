"""Fetching an image's bytes, apart from decoding them: a dead store is no damaged file."""

from conceptdet.images.limits import check_file_bytes
from conceptdet.images.naming import has_image_extension
from conceptdet.images.picture import Picture
from conceptdet.images.reader import decode
from conceptdet.images.signatures import HEAD_BYTES, require_format
from conceptdet.storage.guarded_decoder import GuardedDecoder
from conceptdet.storage.location import Location

__all__ = ["GuardedDecoder", "read_image_bytes", "read_picture"]

_WORTH_A_LOOK = 2**20
"""Up to this many bytes, reading a whole file costs little more than a second request would."""


def read_image_bytes(location: Location, size: int | None = None) -> bytes:
    """The whole file, unless it is over the limit, or large and plainly of another kind.

    `size`, from a listing, spares opening an image that is too large. An `OSError` passes through.
    """
    is_named_image = has_image_extension(location.name)
    if is_named_image and size is not None:
        check_file_bytes(size)
    with location.open() as file:
        if not is_named_image and file.size() > _WORTH_A_LOOK:
            require_format(file.read(HEAD_BYTES), location.name)
            file.seek(0)
        check_file_bytes(file.size())
        return file.read()


def read_picture(location: Location) -> Picture:
    return decode(read_image_bytes(location), location.name)
