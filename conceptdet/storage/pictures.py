"""Fetching an image's bytes, apart from decoding them: a dead store is no damaged file."""

from conceptdet.images.limits import check_file_bytes
from conceptdet.images.picture import Picture
from conceptdet.images.reader import decode
from conceptdet.storage.location import Location


def read_image_bytes(location: Location, size: int | None = None) -> bytes:
    with location.open() as file:
        check_file_bytes(file.size())
        return file.read()


def read_picture(location: Location) -> Picture:
    return decode(read_image_bytes(location), location.name)


class GuardedDecoder:
    def decode(self, data: bytes, name: str = "") -> Picture:
        return decode(data, name)

    def close(self) -> None:
        pass
