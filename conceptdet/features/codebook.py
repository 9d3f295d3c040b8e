"""Words: the rows of a codebook, each standing for the descriptors that are nearest to it.

    argmin_w |x - w|²  =  argmax_w (2x·w - |w|²)

so one matrix product finds the words of many descriptors. Descriptors and words are bytes, so the
scores are whole numbers. Those of short descriptors, such as colours, are exact in float32.

SIFT's words lie near a subspace of a third of their length. With P the projection on it, and x' and
w' what that leaves out,

    x·w  ≤  Px·Pw + |x'||w'|

which is a product a third as long. Only the two or three words whose bound reaches the best score
are then scored, in integers. Either way the word is exactly the nearest, under any BLAS, and a tie
goes to the first.
"""

import numpy as np

_AXES = 38
# Of the squared lengths: many times the rounding of float32, so that a bound is never too low.
_SLACK = 1e-4
# About so many products are made at a time: they stay in the cache until they are searched.
_PRODUCTS = 2**17


class Codebook:
    def __init__(self, words: np.ndarray) -> None:
        """`words` is uint8 (words, width), at most 128 wide."""
        self._words = words.astype(np.int16)
        self._is_projected = words.shape[1] > _AXES
        points = words.astype(np.float64)
        offsets = -np.square(points).sum(axis=1)
        if self._is_projected:
            self._axes = np.linalg.eigh(points.T @ points)[1][:, -_AXES:].astype(np.float32)
            points, offsets = self._lifted(words)[:, :-1], offsets * (1 - _SLACK)
        self._weights = np.vstack([2 * points.T, offsets]).astype(np.float32, order="C")

    def __len__(self) -> int:
        return len(self._words)

    def assign(self, descriptors: np.ndarray) -> np.ndarray:
        """The nearest word of each of (rows, width) descriptors."""
        nearest = np.empty(len(descriptors), np.intp)
        step = max(256, _PRODUCTS // len(self))
        for start in range(0, len(descriptors), step):
            chunk, found = descriptors[start : start + step], nearest[start : start + step]
            scores = self._lifted(chunk) @ self._weights
            scores.argmax(axis=1, out=found)
            if self._is_projected:
                from conceptdet.features.word_search import settle

                settle(np.array(chunk, np.uint8, order="C"), self._words, scores, found)
        return nearest

    def count(self, descriptors: np.ndarray) -> np.ndarray:
        """How many of the descriptors each word is nearest to."""
        return np.bincount(self.assign(descriptors), minlength=len(self))

    def _lifted(self, rows: np.ndarray) -> np.ndarray:
        """float32 rows of (x, 1), or of (Px, |x'|, 1)."""
        columns = [rows]
        if self._is_projected:
            points = rows.astype(np.float32)
            kept = points @ self._axes
            rest = np.vecdot(points, points) * (1 + _SLACK) - np.vecdot(kept, kept)
            columns = [kept, np.sqrt(rest)[:, None]]
        return np.hstack([*columns, np.ones((len(rows), 1), np.float32)], dtype=np.float32)


def shares(counts: np.ndarray) -> np.ndarray:
    """Counts scaled to sum 1, as float32; zeros if nothing was counted."""
    return (counts / max(counts.sum(), 1)).astype(np.float32)
