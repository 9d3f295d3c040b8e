"""Whether a difference in F1 is real: the percentile interval of a paired bootstrap.

Each round draws the groups of images with replacement, the same for every run, and takes the
mean difference over the images drawn. Images of one article or patient tend to be right or wrong
together; drawing them one by one would make the interval too narrow.
"""

import numpy as np

ROUNDS = 2_000
CONFIDENCE = 0.95
DRAWS_AT_ONCE = 2**16


def paired_intervals(
    differences: np.ndarray, groups: np.ndarray | None = None, seed: int = 0
) -> np.ndarray:
    """float64 (runs, 2), the low and high end for the mean of each row of (runs, images).

    `groups` is int (images,); without it each image stands alone.
    """
    if groups is None:
        groups = np.arange(differences.shape[1])
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    totals = [np.bincount(group_of, row) for row in differences]
    random = np.random.default_rng(seed)
    means = np.empty((len(totals), ROUNDS))
    is_uneven = sizes.min() < sizes.max()
    step = max(1, DRAWS_AT_ONCE // len(sizes))
    for start in range(0, ROUNDS, step):
        drawn = random.integers(len(sizes), size=(min(step, ROUNDS - start), len(sizes)))
        images = sizes.take(drawn).sum(axis=1) if is_uneven else len(groups)
        for run, total in enumerate(totals):
            means[run, start : start + step] = total.take(drawn).sum(axis=1) / images
    tail = (1 - CONFIDENCE) / 2
    return np.quantile(means, [tail, 1 - tail], axis=1).T
