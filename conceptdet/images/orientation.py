"""Turning stored pixels the way that their EXIF or TIFF orientation asks."""

import io
import struct

import numpy as np

_ORIENTATION_TAG = 0x0112


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def exif_orientation(exif: bytes) -> int:
    """1, as stored, if the block is absent or damaged: viewers then show the picture as it is."""
    # Importing Pillow for this one number would cost as much as reading fifty JPEGs.
    block = io.BytesIO(exif.removeprefix(b"Exif\0\0"))
    order = "<" if block.read(4).startswith(b"II") else ">"
    try:
        block.seek(*struct.unpack(order + "I", block.read(4)))
        for _ in range(*struct.unpack(order + "H", block.read(2))):
            tag, value = struct.unpack(order + "H6xH2x", block.read(12))
            if tag == _ORIENTATION_TAG:
                return value
    except struct.error:
        pass
    return 1
