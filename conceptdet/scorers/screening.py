"""The quick first look of a neighbour search: a float32 key for every pair, and the best keys.

With a and b scaled to their unit (similarity.py), the key is a.b for cosine, and for Tanimoto
Dice's coefficient 2 a.b / (a.a + b.b), which ranks alike: Dice = 2 T / (1 + T). In whatever order
BLAS adds them, n non-zero products are off by at most about n 2^-24 |a| |b|, so either key is off
by at most about n 2^-24.

Columns that are mostly zero in a block stay out of its matrix product, and are added from an
inverted index. In a grey image's CEDD that is seven columns of eight.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from conceptdet.compiled import compiled
from conceptdet.scorers.similarity import Sizes
from conceptdet.scorers.training_set import Space

# A column filled to this share costs as much in the index (share^2 scattered additions for each
# pair) as in the matrix product.
_COMMON_SHARE = 0.1
_KEY_STEPS = 2.0**30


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
    """Each query's `depth` best keys so far and their rows; of equal keys, the first rows.

    An entry is one integer, -floor(2^30 key) above the row's 32 bits, so that the least is the
    best. Entries that beat a query's bar pile up, and now and then a partition raises the bars.
    """

    def __init__(self, queries: int, depth: int, most_at_once: int) -> None:
        self._depth = depth
        self._entries = np.empty((queries, 2 * depth + most_at_once), np.int64)
        self._counts = np.zeros(queries, np.int64)
        self._bars = np.full(queries, -np.inf, np.float32)

    def admit(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """`keys` is (queries, rows), about -1 to 1, and rows must come in ascending order."""
        passed = np.flatnonzero(keys > self._bars[:, None])
        _admit(keys, passed, rows, self._entries, self._counts)
        if self._counts.max() > 2 * self._depth:
            self._cut()

    def best(self) -> tuple[np.ndarray, np.ndarray]:
        """Keys and rows, best first: (queries, depth), once as many rows have been offered."""
        self._cut()
        return _unpack(np.sort(self._entries[:, : self._depth]))

    def _cut(self) -> None:
        fewest, most = self._counts.min(), self._counts.max()
        unused = np.arange(fewest, most) >= self._counts[:, None]
        self._entries[:, fewest:most][unused] = np.iinfo(np.int64).max
        self._entries[:, :most].partition(self._depth - 1)
        self._counts[:] = self._depth
        self._bars[:], _ = _unpack(self._entries[:, self._depth - 1])


def _unpack(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (entries >> 32) / -_KEY_STEPS, entries & 0xFFFFFFFF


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
def _admit(
    keys: np.ndarray, passed: np.ndarray, rows: np.ndarray, entries: np.ndarray, counts: np.ndarray
) -> None:
    """Append the keys at the ascending flat positions `passed` to their queries' entries."""
    query = 0
    for position in passed:
        while position >= (query + 1) * len(rows):
            query += 1
        at = position - query * len(rows)
        entries[query, counts[query]] = rows[at] - (math.floor(keys[query, at] * _KEY_STEPS) << 32)
        counts[query] += 1
