"""Kinds of input that nothing was tuned to, made from ROCO's test figures."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from benchmarks.figures import files
from conceptdet.images.reader import decode
from tests.images.samples import dicom


def _grainy(side: int, bits: int, grey: np.ndarray) -> np.ndarray:
    """With a detector's noise, or an enlarged figure would be far too cheap to decode."""
    grain = np.random.default_rng(0).normal(0, 2, (side, side))
    levels = np.clip(cv2.resize(grey, (side, side)) + grain, 0, 255) * 2 ** (bits - 8)
    return levels.astype(np.uint8 if bits == 8 else np.uint16)


def _jpeg(side: int, grey: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", _grainy(side, 8, grey), [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def _dicom(side: int, grey: np.ndarray) -> bytes:
    return dicom(_grainy(side, 12, grey))


KINDS: dict[str, Callable[[np.ndarray], bytes]] = {
    "96 px JPEG": partial(_jpeg, 96),
    "4,000 px JPEG": partial(_jpeg, 4000),
    "512 px DICOM": partial(_dicom, 512),
    "4,000 px DICOM": partial(_dicom, 4000),
}


def made(kind: str, count: int) -> list[bytes]:
    return [KINDS[kind](decode(figure).grey) for figure in files("test", every=10)[:count]]
