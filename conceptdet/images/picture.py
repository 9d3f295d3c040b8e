"""A decoded image, and the views of it that several features share."""

from functools import cached_property

import cv2
import numpy as np


class Picture:
    """8-bit pixels as a viewer shows them: (height, width) grey or (height, width, 3) RGB."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self._resized: dict[tuple[int, int], Picture] = {}

    @cached_property
    def grey(self) -> np.ndarray:
        """uint8 (height, width)."""
        is_grey = self.pixels.ndim == 2
        return self.pixels if is_grey else cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)

    @cached_property
    def rgb(self) -> np.ndarray:
        """uint8 (height, width, 3)."""
        is_grey = self.pixels.ndim == 2
        return cv2.cvtColor(self.pixels, cv2.COLOR_GRAY2RGB) if is_grey else self.pixels

    def resized(self, width: int, height: int) -> "Picture":
        """The picture at another size, computed once however many features ask."""
        if self.pixels.shape[:2] == (height, width):
            return self
        if (width, height) not in self._resized:
            pixels = cv2.resize(self.pixels, (width, height), interpolation=cv2.INTER_AREA)
            self._resized[width, height] = Picture(pixels)
        return self._resized[width, height]
