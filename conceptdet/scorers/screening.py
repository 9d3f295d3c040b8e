"""The quick first look of a neighbour search: a float32 key for every pair, and the best keys.

With a and b scaled to their unit (similarity.py), the key is a.b for cosine, and for Tanimoto
Dice's coefficient 2 a.b / (a.a + b.b), which ranks alike: Dice = 2 T / (1 + T). In whatever order
BLAS adds them, n non-zero products are off by at most about n 2^-24 |a| |b|, so either key is off
by at most about n 2^-24.

Columns that are mostly zero in a block stay out of its matrix product, and are added from an
inverted index. In a grey image's CEDD that is seven columns of eight.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csc_array

from conceptdet.compiled import compiled
from conceptdet.scorers.similarity import Sizes
from conceptdet.scorers.training_set import Space

# A column filled to this share costs as much in the index (share^2 scattered additions for each
# pair) as in the matrix product.
_COMMON_SHARE = 0.2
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


class _Index(NamedTuple):
    """For each rare column that is not empty, the vectors that have it and their values."""

    columns: np.ndarray = np.zeros(0, np.uint32)
    starts: np.ndarray = np.zeros(1, np.uint32)
    owners: np.ndarray = np.zeros(0, np.uint32)
    values: np.ndarray = np.zeros(0, np.float32)


@dataclass(frozen=True)
class Screen:
    """A block of reference vectors, laid out for meeting queries."""

    rows: np.ndarray
    """Each vector's row in the whole reference, ascending."""
    dense: np.ndarray
    """(vectors, common columns) float32."""
    common: np.ndarray | None = None
    """The columns in `dense`, unless those are all."""
    rare: _Index = field(default_factory=_Index)
    squares: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """b.b for Tanimoto; empty for cosine."""

    @classmethod
    def of(cls, rows: np.ndarray, vectors: np.ndarray, sizes: Sizes, space: Space) -> Self:
        squares = sizes.squares / sizes.divisors**2 if space.metric == "tanimoto" else []
        squares = np.array(squares, np.float32)
        filled = vectors != 0
        counts = filled.sum(axis=0, dtype=np.int32)
        common = np.flatnonzero(counts >= _COMMON_SHARE * len(rows))
        if len(common) == vectors.shape[1]:
            return cls(rows, to_unit(vectors, sizes.divisors[:, None], space), squares=squares)
        dense = to_unit(vectors.take(common, axis=1), sizes.divisors[:, None], space)
        counts[common] = 0
        filled &= counts > 0
        i, j = np.divmod(np.flatnonzero(filled), vectors.shape[1])
        table = csc_array((to_unit(vectors[i, j], sizes.divisors[i], space), (i, j)), vectors.shape)
        positions = np.flatnonzero(counts), np.unique(table.indptr), table.indices
        columns, starts, owners = (part.astype(np.uint32) for part in positions)
        return cls(rows, dense, common, _Index(columns, starts, owners, table.data), squares)

    @property
    def nbytes(self) -> int:
        return self.dense.nbytes + sum(part.nbytes for part in self.rare)

    def products(self, points: np.ndarray, room: np.ndarray) -> np.ndarray:
        """a.b over the common columns: (points, vectors), at the start of the flat array `room`."""
        out = room[: len(points) * len(self.rows)].reshape(len(points), len(self.rows))
        shared = points if self.common is None else points.take(self.common, axis=1)
        return np.matmul(shared, self.dense.T, out=out)


class Leaders:
    """Each query's `depth` best keys so far and their rows; of equal keys, the first rows.

    An entry is one integer, -floor(2^30 key) above the row's 32 bits, so that the least is the
    best. Entries that beat a query's bar pile up, and now and then a partition raises the bars.
    """

    def __init__(self, points: np.ndarray, depth: int, most_at_once: int) -> None:
        queries = len(points)
        self._points, self._depth = points, depth
        self._squares = np.einsum("ij,ij->i", points, points)
        self._room = np.empty(queries * most_at_once, np.float32)
        self._entries = np.empty((queries, 2 * depth + most_at_once), np.int64)
        self._counts = np.zeros(queries, np.int64)
        self._bars = np.full(queries, -np.inf, np.float32)

    def meet(self, screen: Screen) -> None:
        """Screens must come in the order of their rows, and keys lie within about -1 to 1."""
        _sift(
            screen.products(self._points, self._room),
            (self._points, self._squares),
            (screen.rows, screen.rare, screen.squares),
            (self._bars, self._entries, self._counts),
        )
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
def _sift(products: np.ndarray, queries: tuple, screen: tuple, piles: tuple) -> None:
    """Finish each query's keys and pile up the best, while its products are in the cache."""
    (points, aa), (rows, rare, bb), (bars, entries, counts) = queries, screen, piles
    passed = np.zeros(len(rows) + -len(rows) % 8, np.uint8)
    eights = passed.view(np.uint64)
    for query in range(len(products)):
        keys, own, bar, count = products[query], aa[query], bars[query], counts[query]
        for place in range(len(rare.columns)):
            value = points[query, rare.columns[place]]
            if value != 0:
                for entry in range(rare.starts[place], rare.starts[place + 1]):
                    keys[rare.owners[entry]] += value * rare.values[entry]
        for at in range(len(bb)):
            both = own + bb[at]
            keys[at] = (keys[at] + keys[at]) / both if both > 0 else np.float32(1)
        for at in range(len(keys)):
            passed[at] = keys[at] > bar
        # Few pass, so they are looked for eight at a time.
        for eight in range(len(eights)):
            if eights[eight]:
                for at in range(8 * eight, min(8 * eight + 8, len(keys))):
                    entries[query, count] = rows[at] - (math.floor(keys[at] * _KEY_STEPS) << 32)
                    count += passed[at]
        counts[query] = count
