"""A faster, approximate search by cosine: a shortlist in few dimensions, then the exact ranking.

Unit vectors are projected on the reference's leading principal axes (uncentred, so that dot
products carry over). Vectors, axes and projections are each scaled to a length of at most about
4,000 and rounded to integers. By Cauchy-Schwarz no partial sum of a dot product then passes
4096^2 = 2^24, so float32 is exact, and the shortlist depends on neither BLAS nor the batch.
"""

import numpy as np

from conceptdet.blocks import Blocks
from conceptdet.scorers.neighbours import Reference
from conceptdet.scorers.screening import Screen, to_unit
from conceptdet.scorers.similarity import Sizes
from conceptdet.scorers.training_set import Space

AXES = 112
_UNIT = np.float32(4000)
_SAMPLE = 4096


def can_shortlist(blocks: Blocks, space: Space) -> bool:
    """Whether a shortlist could save time. Tanimoto's vectors are sparse, and quick as they are."""
    return space.metric == "cosine" and min(blocks.rows, blocks[0].shape[1]) >= 2 * AXES


def principal_axes(blocks: Blocks, space: Space, seed: int) -> np.ndarray:
    """(dimension, AXES) int16, each of length 4,000, from a sample of the vectors."""
    from sklearn.utils.extmath import randomized_svd

    rows = np.sort(np.random.default_rng(seed).permutation(blocks.rows)[:_SAMPLE])
    sample = space.embed(blocks.take(rows)).astype(np.float64)
    _, _, axes = randomized_svd(sample, AXES, n_oversamples=AXES // 2, random_state=seed)
    return np.ascontiguousarray(np.rint(axes.T * _UNIT), np.int16)


class ShortlistedReference(Reference):
    """Ranks only the `length` rows that lead along `axes`."""

    def __init__(
        self,
        blocks: Blocks,
        space: Space,
        eligible: np.ndarray | None,
        axes: np.ndarray,
        length: int,
    ) -> None:
        super().__init__(blocks, space, eligible)
        self.axes = axes.astype(np.float32)
        self.length = length

    def _first_depth(self, k: int) -> int:
        return max(k, self.length)

    def _candidates(
        self, points: np.ndarray, k: int, depth: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        _, rows = self._leaders(self._project(points), depth)
        return rows, np.ones(rows.shape, bool), np.ones(len(rows), bool)

    def _screen(self, rows: np.ndarray, vectors: np.ndarray, sizes: Sizes) -> Screen:
        return Screen(rows, self._project(to_unit(vectors, sizes.divisors[:, None], self.space)))

    def _project(self, points: np.ndarray) -> np.ndarray:
        # Dividing by a power of two keeps products exact, and brings the keys within -1 to 1.
        return np.rint(np.rint(points * _UNIT) @ self.axes / _UNIT) / 4096
