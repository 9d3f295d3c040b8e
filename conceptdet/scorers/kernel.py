"""A Gaussian kernel against a fixed set of landmarks.

    k(x, l) = 1 + exp(-sharpness * |x - l|² / s)

s is the mean squared distance between landmarks, so that one sharpness suits any feature. The 1
gives a model on this kernel an intercept: far from every landmark it answers with the prior.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Kernel:
    centre: np.ndarray
    """(dimension,) float32."""
    scale: np.ndarray
    """(dimension,) float32."""
    landmarks: np.ndarray
    """(landmarks, dimension) float32, centred and scaled."""

    @classmethod
    def around(cls, points: np.ndarray, sharpness: float) -> Self:
        centre = points.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = points - centre
        variances = np.square(centred).mean(axis=0, dtype=np.float64)
        spread = max(2 * variances.sum(), 1e-10)
        scale = np.full(len(centre), np.sqrt(sharpness / spread), np.float32)
        return cls(centre, scale, centred * scale)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """float32 (points, landmarks)."""
        return _gaussian((points - self.centre) * self.scale, self.landmarks, self._squares)

    def among_landmarks(self) -> np.ndarray:
        """float64 (landmarks, landmarks). In float32 it would not be positive definite."""
        landmarks = self.landmarks.astype(np.float64)
        return _gaussian(landmarks, landmarks, _squared_lengths(landmarks))

    def part(self, span: slice) -> Self:
        return type(self)(self.centre, self.scale, self.landmarks[span])

    @cached_property
    def _squares(self) -> np.ndarray:
        return _squared_lengths(self.landmarks)


def _squared_lengths(points: np.ndarray) -> np.ndarray:
    return np.square(points).sum(axis=1)


def _gaussian(points: np.ndarray, landmarks: np.ndarray, squares: np.ndarray) -> np.ndarray:
    values = points @ landmarks.T
    values *= 2
    values -= squares
    values -= _squared_lengths(points)[:, None]
    np.exp(values, out=values)
    values += 1
    return values
