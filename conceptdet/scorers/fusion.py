"""combSUM: a concept's fused score is the weighted sum of its members' scores."""

from collections.abc import Sequence

import numpy as np

from conceptdet.scorers.contract import NO_SCORE


def comb_sum(scores: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """float32 (images, concepts). A missing score counts as 0, unless every member lacks it."""
    fused = np.zeros(scores[0].shape, np.float32)
    scored = np.zeros(fused.shape, bool)
    for member, weight in zip(scores, weights, strict=True):
        present = member != NO_SCORE
        fused += np.float32(weight) * np.where(present, member, 0)
        scored |= present
    fused[~scored] = NO_SCORE
    return fused
