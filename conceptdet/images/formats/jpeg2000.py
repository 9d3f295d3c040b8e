"""JPEG 2000, as a bare codestream or in a JP2 container."""

import struct
from typing import NamedTuple

import numpy as np

from conceptdet.images import tones
from conceptdet.images.failures import CUT_SHORT, UNSUPPORTED_COLOURS, Unreadable
from conceptdet.images.limits import check_pixels

_START, _END = b"\xff\x4f\xff\x51", b"\xff\xd9"


class Jpeg2000Header(NamedTuple):
    height: int
    width: int
    channels: int
    precision: int


def decode(data: bytes) -> np.ndarray:
    header = read_header(data)
    if header.channels > 4:
        raise Unreadable(UNSUPPORTED_COLOURS)
    if header.precision <= 8:
        from conceptdet.images.formats import pillow

        return pillow.decode_jpeg2000(data)
    # Pillow knows the container's palettes and inks, but would keep only 8 bits of a colour.
    import imagecodecs

    return tones.displayed(imagecodecs.jpeg2k_decode(data))


def read_header(data: bytes) -> Jpeg2000Header:
    """The SIZ segment (ITU-T T.800, A.5.1) of a codestream that is whole and within the limits."""
    start = data.find(_START)
    if start < 0:
        raise Unreadable(CUT_SHORT)
    right, bottom, left, top, channels, depth = struct.unpack_from(">8x4I16xHB", data, start)
    check_pixels(right - left, bottom - top, channels)
    if data.rfind(_END) < start:
        raise Unreadable(CUT_SHORT)
    return Jpeg2000Header(bottom - top, right - left, channels, (depth & 0x7F) + 1)
