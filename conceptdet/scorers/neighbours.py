"""The k nearest neighbours, exactly, by a block nested-loop join.

Each block of the reference meets the queries in one float32 matrix product, whose last bits depend
on BLAS and on the shapes. So that product only screens (screening.py): if no key is off by more
than e, the true neighbours all have keys within 2e of the k-th best. Those few are then ranked by
their exact similarity (similarity.py), ties by row. A query with more such candidates than were
kept, as among many copies of one image, goes round again with more room.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conceptdet.blocks import MEMORY, Blocks
from conceptdet.scorers.screening import Leaders, Screen, key_error, to_unit
from conceptdet.scorers.similarity import Sizes, dots, similarities
from conceptdet.scorers.training_set import Space, check_queries

_CACHE_SHARE = 1 / 8
"""Of a task's memory, for each reference: a fusion searches several."""
_KEYS_AT_ONCE = 2**22
_LEADERS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Neighbours:
    """For each query, best first and ties by row: (queries, k), or all there are if fewer."""

    rows: np.ndarray
    similarities: np.ndarray

    def first(self, k: int) -> "Neighbours":
        return Neighbours(self.rows[:, :k], self.similarities[:, :k])


def nearest(
    queries: np.ndarray, reference: Blocks, space: Space, k: int, eligible: np.ndarray | None = None
) -> Neighbours:
    """One search. For several, keep a `Reference`."""
    return Reference(reference, space, eligible, cache_bytes=0).nearest(queries, k)


class Reference:
    """Vectors to search among: those that the mask `eligible` marks, or all.

    Blocks are prepared when first met, and kept for later searches up to `cache_bytes`.
    """

    def __init__(
        self,
        blocks: Blocks,
        space: Space,
        eligible: np.ndarray | None = None,
        cache_bytes: int | None = None,
    ) -> None:
        self.blocks = blocks
        self.space = space
        self.eligible = np.ones(blocks.rows, bool) if eligible is None else eligible.astype(bool)
        self.count = int(self.eligible.sum())
        self._cache: dict[int, Screen] = {}
        self._cache_room = _CACHE_SHARE * MEMORY.task_bytes if cache_bytes is None else cache_bytes

    def nearest(self, queries: np.ndarray, k: int) -> Neighbours:
        queries = np.ascontiguousarray(queries, np.float32)
        k = min(k, self.count)
        found = Neighbours(np.empty((len(queries), k), np.int64), np.empty((len(queries), k)))
        waiting = np.arange(len(queries) if k else 0)
        depth = self._first_depth(k)
        while len(waiting):
            depth = min(depth, self.count)
            at_once = max(1, min(_LEADERS_AT_ONCE // depth, _KEYS_AT_ONCE // self._widest))
            parts = np.array_split(waiting, -(-len(waiting) // at_once))
            waiting = np.concatenate([self._settle(queries, part, depth, found) for part in parts])
            depth *= 8
        return found

    def _first_depth(self, k: int) -> int:
        return k + k // 2 + 16

    def _settle(
        self, queries: np.ndarray, part: np.ndarray, depth: int, found: Neighbours
    ) -> np.ndarray:
        """Fill in `found` for the queries in `part`, and return those that need more depth."""
        k = found.rows.shape[1]
        queries = queries[part]
        check_queries(queries, self._dimension)
        sizes = Sizes.of(queries, self.space)
        points = to_unit(queries, sizes.divisors[:, None], self.space)
        rows, close, sure = self._candidates(points, k, depth)
        close[~sure] = False
        query, row = np.nonzero(close)[0], rows[close]
        exact = np.full(rows.shape, -np.inf)
        exact[close] = similarities(
            self._dots(queries, query, row), sizes[query], self._sizes[row], self.space
        )
        order = np.lexsort((rows, -exact))[:, :k]
        found.rows[part] = np.take_along_axis(rows, order, axis=1)
        found.similarities[part] = np.take_along_axis(exact, order, axis=1)
        return part[~sure]

    def _candidates(
        self, points: np.ndarray, k: int, depth: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each query's `depth` leading rows, which of them could be among its k neighbours, and
        whether no other row could."""
        keys, rows = self._leaders(points, depth)
        close = keys >= (keys[:, k - 1] - 2 * key_error(points))[:, None]
        # A zero vector ties with nearly everything, but its keys are exact.
        sure = ~close[:, -1] | ~points.any(axis=1) | (depth == self.count)
        return rows, close, sure

    def _leaders(self, points: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
        leaders = Leaders(points, depth, self._widest)
        for screen in self._screens():
            leaders.meet(screen)
        return leaders.best()

    def _dots(self, queries: np.ndarray, query: np.ndarray, row: np.ndarray) -> np.ndarray:
        """The exact dot product of each pair, reading each block once and front to back."""
        found = np.empty(len(row))
        order = np.argsort(row)
        borders = np.searchsorted(row[order], self.blocks.starts)
        for block in np.flatnonzero(np.diff(borders)).tolist():
            here = order[borders[block] : borders[block + 1]]
            inside = row[here] - self.blocks.starts[block]
            found[here] = dots(queries, query[here], self.blocks[block], inside, self.space)
        return found

    def _screens(self) -> Iterator[Screen]:
        for block in range(len(self.blocks)):
            if block in self._cache:
                yield self._cache[block]
            elif (chosen := self.eligible[self.blocks.span(block)]).any():
                rows = self.blocks.starts[block] + np.flatnonzero(chosen)
                vectors = self.blocks[block] if chosen.all() else self.blocks[block][chosen]
                screen = self._screen(rows, vectors, self._sizes[rows])
                # Blocks come round in a cycle, so keeping the first beats keeping the latest.
                if screen.nbytes <= self._cache_room:
                    self._cache[block] = screen
                    self._cache_room -= screen.nbytes
                yield screen

    def _screen(self, rows: np.ndarray, vectors: np.ndarray, sizes: Sizes) -> Screen:
        return Screen.of(rows, vectors, sizes, self.space)

    @cached_property
    def _sizes(self) -> Sizes:
        parts = [Sizes.of(block, self.space) for block in self.blocks]
        return Sizes(
            np.concatenate([part.squares for part in parts]),
            np.concatenate([part.divisors for part in parts]),
        )

    @cached_property
    def _widest(self) -> int:
        return max(self.blocks.sizes)

    @cached_property
    def _dimension(self) -> int:
        return self.blocks[0].shape[1]
