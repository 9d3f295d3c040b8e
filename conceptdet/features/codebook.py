"""Words: the rows of a codebook, each standing for the descriptors that are nearest to it.

    argmin_w |x - w|²  =  argmax_w (x·w - |w|²/2)

so one matrix product finds the words of many descriptors. Descriptors and words are bytes, at most
128 of them. Every partial sum is then a multiple of 1/2 under 2²³, which float32 holds exactly: the
word is the same under any BLAS, on any processor, and a tie goes to the first.
"""

import numpy as np

# About so many products are made at a time: they stay in the cache until they are searched.
_PRODUCTS = 2**17


class Codebook:
    def __init__(self, words: np.ndarray) -> None:
        """`words` is uint8 (words, width)."""
        words = words.astype(np.float32)
        self._weights = np.vstack([words.T, -0.5 * np.square(words).sum(axis=1)])

    def __len__(self) -> int:
        return self._weights.shape[1]

    def assign(self, descriptors: np.ndarray) -> np.ndarray:
        """The nearest word of each of (rows, width) descriptors."""
        nearest = np.empty(len(descriptors), np.intp)
        step = max(256, _PRODUCTS // len(self))
        padded = np.ones((min(step, len(descriptors)), len(self._weights)), np.float32)
        products = np.empty((len(padded), len(self)), np.float32)
        for start in range(0, len(descriptors), step):
            chunk = descriptors[start : start + step]
            rows = len(chunk)
            padded[:rows, :-1] = chunk
            np.matmul(padded[:rows], self._weights, out=products[:rows])
            products[:rows].argmax(axis=1, out=nearest[start : start + rows])
        return nearest

    def count(self, descriptors: np.ndarray) -> np.ndarray:
        """How many of the descriptors each word is nearest to."""
        return np.bincount(self.assign(descriptors), minlength=len(self))


def shares(counts: np.ndarray) -> np.ndarray:
    """Counts scaled to sum 1, as float32; zeros if nothing was counted."""
    return (counts / max(counts.sum(), 1)).astype(np.float32)
