"""A Gaussian kernel against a fixed set of landmarks.

    k(x, l) = 1 + exp(-sharpness * d(x, l) / mean of d among the landmarks)
    d(x, l) = sum over dimensions of (x - l)² / standard deviation

Dividing by the mean lets one sharpness suit any feature. Dividing by the deviation, and not by its
square, gives quiet dimensions a voice but leaves the loud ones in the lead. The 1 is an intercept:
far from every landmark a model answers with the prior.

BLAS orders a sum by a row's place in its matrix, so an image's last bits would depend on its batch.
Here every factor is first rounded to a multiple of a power of two, coarse enough that all products
and sums are exact in float64, whatever their order.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

_POINT_STEP = 2.0**-20
_VALUE_STEP = 2.0**-18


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
        # The floor keeps a dimension that is constant among the landmarks from ruling elsewhere.
        weights = 1 / np.sqrt(variances + 0.01 * variances.mean() + 1e-20)
        mean_distance = 2 * (variances + 1e-12) @ weights
        scale = np.sqrt(sharpness * weights / mean_distance).astype(np.float32)
        return cls(centre, scale, _rounded(centred * scale, _POINT_STEP))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """float64 (points, landmarks)."""
        placed = _rounded((points - self.centre) * self.scale, _POINT_STEP)
        return _rounded(self._values(placed.astype(np.float64)), _VALUE_STEP)

    def among_landmarks(self) -> np.ndarray:
        """float64 (landmarks, landmarks), not rounded, so that it is positive semi-definite."""
        return self._values(self._landmarks)

    def part(self, span: slice) -> Self:
        return type(self)(self.centre, self.scale, self.landmarks[span])

    def _values(self, placed: np.ndarray) -> np.ndarray:
        values = placed @ self._landmarks.T
        values *= 2
        values -= self._squares
        values -= np.vecdot(placed, placed)[:, None]
        np.exp(values, out=values)
        values += 1
        return values

    @cached_property
    def _landmarks(self) -> np.ndarray:
        return self.landmarks.astype(np.float64)

    @cached_property
    def _squares(self) -> np.ndarray:
        return np.vecdot(self._landmarks, self._landmarks)


def exactly_summable(weights: np.ndarray) -> np.ndarray:
    """(landmarks, columns) weights, rounded in place so that `kernel(points) @ weights` is exact.

    A column's sum is under 2 * sum |w|, and must count fewer than 2^53 of the products' steps.
    """
    bounds = np.maximum(np.abs(weights).sum(axis=0, dtype=np.float64), 1e-20)
    steps = 2 ** np.ceil(np.log2(bounds)) * 2.0**-51 / _VALUE_STEP
    return _rounded(weights, steps.astype(np.float32))


def _rounded(values: np.ndarray, step: float | np.ndarray) -> np.ndarray:
    values /= step
    np.rint(values, out=values)
    values *= step
    return values
