"""The one image reader: a file's bytes, or an array, to a picture."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name

import cv2
import numpy as np
from numpy.typing import ArrayLike

from conceptdet.errors import InputError
from conceptdet.images import tones
from conceptdet.images.failures import DAMAGED, NotAnImage, Unreadable
from conceptdet.images.limits import check_file_bytes, check_pixels
from conceptdet.images.picture import Picture
from conceptdet.images.quiet import without_logs
from conceptdet.images.signatures import require_format

# By name, so that a decoder's library is imported only when a file needs it.
_DECODERS = {
    "jpeg": "formats.jpeg:decode",
    "png": "formats.png:decode",
    "tiff": "formats.tiff:decode",
    "jpeg2000": "formats.jpeg2000:decode",
    "bmp": "formats.pillow:decode_bmp",
    "gif": "formats.pillow:decode_gif",
    "webp": "formats.pillow:decode_webp",
    "netpbm": "formats.pillow:decode_netpbm",
    "dicom": "dicom:decode",
}


def decode(data: bytes, name: str = "") -> Picture:
    """Read by content, or raise `Unreadable` or `NotAnImage`. The name only tells which."""
    decoder = _decoder(require_format(data, name))
    check_file_bytes(len(data))
    try:
        with without_logs():
            return _picture(decoder(data))
    except (Unreadable, NotAnImage, MemoryError, ImportError):
        raise
    except cv2.error as error:
        raise MemoryError() if error.code == cv2.Error.StsNoMem else Unreadable(DAMAGED) from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # The machine's fault, such as a full disk.
            raise
        # Decoders raise errors of every type at damaged data, and their words may quote it.
        raise Unreadable(DAMAGED) from None


def from_array(array: ArrayLike) -> Picture:
    """Grey (h, w) or RGB (h, w, 3), perhaps with alpha last, scaled as a file's samples are."""
    samples = np.asarray(array)
    if samples.dtype.kind not in "buif":
        raise InputError(f"an image must hold real numbers, but this array holds {samples.dtype}")
    if samples.ndim not in (2, 3) or samples[:1, :1].size not in (1, 2, 3, 4):
        raise InputError(
            f"an array of shape {samples.shape} is not an image; give (height, width) for grey, "
            "(height, width, 3) for RGB or (height, width, 4) for RGBA"
        )
    try:
        check_pixels(*samples.shape[:2])
    except Unreadable as error:
        raise InputError(f"an array of shape {samples.shape} is {error}; scale it down") from None
    return _picture(tones.displayed(samples))


@cache
def _decoder(format: str) -> Callable[[bytes], np.ndarray]:
    return resolve_name(f"conceptdet.images.{_DECODERS[format]}")


def _picture(pixels: np.ndarray) -> Picture:
    # One layout for all, because numba compiles a kernel anew for a read-only or strided array.
    return Picture(tones.grey_if_colourless(np.require(pixels, np.uint8, ["C", "W"])))
