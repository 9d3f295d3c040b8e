"""The one image reader: a file's bytes, or an array, to a picture."""

import io

import numpy as np

from conceptdet.errors import InputError
from conceptdet.images.failures import DAMAGED, EMPTY, UNKNOWN_FORMAT, NotAnImage, Unreadable
from conceptdet.images.limits import check_pixels
from conceptdet.images.naming import has_image_extension
from conceptdet.images.picture import Picture


def decode(data: bytes, name: str = "") -> Picture:
    """Read by content. The name only tells a failure from a file of another kind."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    if not data:
        raise Unreadable(EMPTY)
    try:
        if data[128:132] == b"DICM":
            import pydicom

            return from_array(pydicom.dcmread(io.BytesIO(data)).pixel_array)
        image = Image.open(io.BytesIO(data))
        check_pixels(*image.size)
        ImageOps.exif_transpose(image, in_place=True)
        is_plain = image.mode in ("L", "I;16", "F")
        return from_array(np.asarray(image if is_plain else image.convert("RGB")))
    except UnidentifiedImageError:
        raise (Unreadable if has_image_extension(name) else NotAnImage)(UNKNOWN_FORMAT) from None
    except (MemoryError, Unreadable):
        raise
    except Exception:
        raise Unreadable(DAMAGED) from None


def from_array(array: np.ndarray) -> Picture:
    if array.ndim not in (2, 3):
        raise InputError(f"an image cannot have the shape {array.shape}")
    if array.dtype != np.uint8:
        array = array.astype(np.float32) - array.min()
        array = np.rint(array * 255 / (array.max() or 1)).astype(np.uint8)
    return Picture(array)
