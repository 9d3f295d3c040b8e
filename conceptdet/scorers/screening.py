"""The quick first look of a neighbour search: a float32 key for every pair, and the best keys.

With a and b scaled to their unit (similarity.py), the key is a.b for cosine, and for Tanimoto
Dice's coefficient 2 a.b / (a.a + b.b), which ranks alike: Dice = 2 T / (1 + T). In whatever order
BLAS adds them, n non-zero products are off by at most about n 2^-24 |a| |b|, so either key is off
by at most about n 2^-24.

Columns that are mostly zero in a block stay out of its matrix product, and are added from an
inverted index. In a grey image's CEDD that is seven columns of eight.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from conceptdet.compiled import compiled
from conceptdet.scorers.similarity import Sizes
from conceptdet.scorers.training_set import Space

# A column filled to this share costs as much in the index (share^2 scattered additions for each
# pair) as in the matrix product.
_COMMON_SHARE = 0.15


def to_unit(values: np.ndarray, divisors: np.ndarray, space: Space) -> np.ndarray:
    """float32 `values / divisors`, of the values' roots where the space takes them."""
    if space.takes_roots:
        values = np.sqrt(values, dtype=np.float32)
    # In float64, where no length of a float32 vector overflows or vanishes.
    return np.multiply(values, 1 / divisors, out=np.empty(values.shape, np.float32))


def key_error(points: np.ndarray) -> np.ndarray:
    """For each query, a bound on how far any of its keys is from the true value, with room."""
    return (np.count_nonzero(points, axis=1) + 16) * 2.0**-23


@dataclass(frozen=True)
class Screen:
    """A block of reference vectors, laid out for meeting queries."""

    rows: np.ndarray
    """Each vector's row in the whole reference, ascending."""
    dense: np.ndarray
    """(vectors, common columns) float32."""
    common: np.ndarray | None = None
    """The columns in `dense`, unless those are all."""
    rare: csc_array | None = None
    """(vectors, dimension) float32: the other columns."""
    squares: np.ndarray | None = None
    """b.b, for Tanimoto."""

    @classmethod
    def of(cls, rows: np.ndarray, vectors: np.ndarray, sizes: Sizes, space: Space) -> Self:
        squares = None
        if space.metric == "tanimoto":
            squares = (sizes.squares / sizes.divisors**2).astype(np.float32)
        filled = vectors != 0
        common = np.flatnonzero(filled.sum(axis=0, dtype=np.int32) >= _COMMON_SHARE * len(rows))
        if len(common) == vectors.shape[1]:
            return cls(rows, to_unit(vectors, sizes.divisors[:, None], space), squares=squares)
        dense = to_unit(vectors.take(common, axis=1), sizes.divisors[:, None], space)
        filled[:, common] = False
        i, j = np.divmod(np.flatnonzero(filled), vectors.shape[1])
        values = to_unit(vectors[i, j], sizes.divisors[i], space)
        rare = csc_array((values, (i.astype(np.int32), j.astype(np.int32))), shape=vectors.shape)
        return cls(rows, dense, common, rare, squares)

    @property
    def nbytes(self) -> int:
        return self.dense.nbytes + (0 if self.rare is None else 8 * self.rare.nnz)

    def keys(self, points: np.ndarray, room: np.ndarray) -> np.ndarray:
        """(points, vectors) float32, written over the start of the flat array `room`."""
        keys = room[: len(points) * len(self.rows)].reshape(len(points), len(self.rows))
        shared = points if self.common is None else points.take(self.common, axis=1)
        np.matmul(shared, self.dense.T, out=keys)
        if self.rare is not None:
            _add_rare(keys, points, self.rare.indptr, self.rare.indices, self.rare.data)
        if self.squares is not None:
            _to_dice(keys, np.einsum("ij,ij->i", points, points), self.squares)
        return keys


class Leaders:
    """Each query's `depth` best keys so far and their rows: a heap with the worst on top."""

    def __init__(self, queries: int, depth: int) -> None:
        self.keys = np.full((queries, depth), -np.inf, np.float32)
        self.rows = np.zeros((queries, depth), np.int64)

    def admit(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """Rows must come in ascending order; of equal keys the first rows stay."""
        _admit(keys, rows, self.keys, self.rows)


@compiled
def _add_rare(
    keys: np.ndarray, points: np.ndarray, starts: np.ndarray, owners: np.ndarray, values: np.ndarray
) -> None:
    for query in range(len(points)):
        for column in range(points.shape[1]):
            value = points[query, column]
            if value != 0:
                for at in range(np.uint32(starts[column]), np.uint32(starts[column + 1])):
                    keys[query, np.uint32(owners[at])] += value * values[at]


@compiled
def _to_dice(keys: np.ndarray, aa: np.ndarray, bb: np.ndarray) -> None:
    for i in range(len(aa)):
        for j in range(len(bb)):
            both = aa[i] + bb[j]
            keys[i, j] = (keys[i, j] + keys[i, j]) / both if both > 0 else np.float32(1)


@compiled
def _admit(keys: np.ndarray, rows: np.ndarray, best: np.ndarray, best_rows: np.ndarray) -> None:
    for query in range(len(keys)):
        offered, heap, heap_rows = keys[query], best[query], best_rows[query]
        worst = heap[0]
        for at in range(len(offered)):
            key = offered[at]
            if key <= worst:
                continue
            place, child = 0, 1
            while child < len(heap):
                other = min(child + 1, len(heap) - 1)
                child += (heap[other] < heap[child]) | (
                    (heap[other] == heap[child]) & (heap_rows[other] > heap_rows[child])
                )
                if key <= heap[child]:
                    break
                heap[place], heap_rows[place] = heap[child], heap_rows[child]
                place, child = child, 2 * child + 1
            heap[place], heap_rows[place] = key, rows[at]
            worst = heap[0]
