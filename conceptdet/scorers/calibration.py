"""From scores to probabilities, by one rising curve for all concepts.

Held-out scores are binned, isotonic regression pools the bins until their shares of true concepts
rise, and straight lines join the pools' centres. Unlike isotonic steps, the lines keep the order of
an image's concepts.
"""

from typing import Self

import numpy as np
from scipy.sparse import csr_array

from conceptdet.config.settings import Settings
from conceptdet.scorers.contract import NO_SCORE

_MOST_BINS = 40
_ROWS_AT_ONCE = 256
_REACH = 10
"""The curve meets 0 and 1 this many times the scores' range beyond its outer pools."""


class Calibration(Settings, frozen=True):
    scores: tuple[float, ...]
    probabilities: tuple[float, ...]

    @classmethod
    def fit(cls, scores: np.ndarray, labels: csr_array) -> Self:
        """Both are (images, concepts), and the scores are of images that the scorers never saw."""
        from scipy.optimize import isotonic_regression

        true = scores[labels.nonzero()]
        true = true[true != NO_SCORE]
        edges = _bin_edges(true, scores)
        counts, sums = np.zeros((2, len(edges) + 1))
        for start in range(0, len(scores), _ROWS_AT_ONCE):
            part = scores[start : start + _ROWS_AT_ONCE]
            part = part[part != NO_SCORE]
            bins = np.searchsorted(edges, part)
            counts += np.bincount(bins, minlength=len(counts))
            sums += np.bincount(bins, part, minlength=len(counts))
        hits = np.bincount(np.searchsorted(edges, true), minlength=len(counts))
        if not counts.any():
            return cls((0.0, 1.0), (0.0, 1.0))
        used = counts > 0
        counts, sums, hits = counts[used], sums[used], hits[used]

        pools = isotonic_regression(hits / counts, weights=counts)
        centres = np.add.reduceat(sums, pools.blocks[:-1]) / pools.weights
        # Platt's targets: no finite sample proves a probability of 0 or 1.
        low, high = 1 / (counts.sum() - len(true) + 2), (len(true) + 1) / (len(true) + 2)
        shares = low + (high - low) * pools.x[pools.blocks[:-1]]
        reach = _REACH * float(np.ptp(sums / counts) or 1)
        knots = np.r_[centres[0] - reach, centres, centres[-1] + reach]
        return cls(tuple(knots.tolist()), (0.0, *shares.tolist(), 1.0))

    def apply(self, scores: np.ndarray) -> np.ndarray:
        """float32 probabilities of the same shape; `NO_SCORE` stays."""
        probabilities = np.empty(scores.shape, np.float32)
        for start in range(0, len(scores), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            probabilities[rows] = np.interp(scores[rows], self.scores, self.probabilities)
        probabilities[scores == NO_SCORE] = NO_SCORE
        return probabilities


def _bin_edges(true: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Quantiles of the true concepts' scores resolve the top, and those of all scores the rest."""
    bins = int(np.clip(np.sqrt(len(true)) / 2, 2, _MOST_BINS))
    some = scores[:: max(1, scores.size // 2**20)]
    samples = (true, some[some != NO_SCORE])
    quantiles = [np.quantile(s, np.arange(1, bins) / bins) for s in samples if len(s)]
    return np.unique(np.concatenate([[], *quantiles]))
