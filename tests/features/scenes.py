"""Seeded pictures with structure at several scales."""

import cv2
import numpy as np


def scene(seed, height, width, colour=True):
    """uint8 smooth blobs with a few flat rectangles on them."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (height // 9 + 2, width // 9 + 2, 3), np.uint8)
    pixels = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    for _ in range(4):
        top, left = rng.integers(height), rng.integers(width)
        pixels[top : top + height // 4, left : left + width // 4] = rng.integers(0, 256, 3)
    return pixels if colour else pixels[..., 1].copy()
