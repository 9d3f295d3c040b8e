"""The leaves of a square picture's quad-tree.

A square is split in four while its deviation, the root of its pixels' variance averaged over R, G
and B, is above a threshold. With n pixels, S the sum of a channel and Q the sum of all squares,

    deviation > threshold  ⇔  n·Q - Σ S² > 3·(n·threshold)²

S and Q are summed in whole numbers, each level from the one below it.
"""

from itertools import pairwise

import numpy as np

from conceptdet.compiled import compiled


def leaves(rgb: np.ndarray, smallest: int, levels: int, threshold: float) -> list[np.ndarray]:
    """For each size of leaf, largest first, the leaves' mean colours as uint8 (leaves, 3)."""
    side = len(rgb) // smallest
    pyramid = [np.empty((side >> level, side >> level, 4), np.int64) for level in range(levels)]
    _sum_squares(rgb, smallest, pyramid[0])
    for finer, coarser in pairwise(pyramid):
        _sum_fours(finer, coarser)

    found = []
    reached = np.ones(pyramid[-1].shape[:2], bool)
    for level in reversed(range(levels)):
        area = (smallest << level) ** 2
        limit = 3 * (area * threshold) ** 2 if level else np.inf
        means = np.empty((reached.size, 3), np.uint8)
        found.append(means[: _settle(pyramid[level], area, float(limit), reached, means)])
        if level:
            reached = reached.repeat(2, axis=1).repeat(2, axis=0)
    return found


@compiled
def _sum_squares(rgb: np.ndarray, size: int, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        for column in range(len(sums)):
            reds = greens = blues = squares = np.int64(0)
            y = row * size
            while y < (row + 1) * size:
                x = column * size
                while x < (column + 1) * size:
                    pixel = rgb[np.uint64(y), np.uint64(x)]
                    r, g, b = np.int64(pixel[0]), np.int64(pixel[1]), np.int64(pixel[2])
                    reds, greens, blues = reds + r, greens + g, blues + b
                    squares += r * r + g * g + b * b
                    x += 1
                y += 1
            cell = sums[row, column]
            cell[0], cell[1], cell[2], cell[3] = reds, greens, blues, squares


@compiled
def _sum_fours(finer: np.ndarray, coarser: np.ndarray) -> None:
    for row in range(len(coarser)):
        for column in range(len(coarser)):
            y, x = 2 * row, 2 * column
            for k in range(4):
                upper = finer[y, x, k] + finer[y, x + 1, k]
                coarser[row, column, k] = upper + finer[y + 1, x, k] + finer[y + 1, x + 1, k]


@compiled
def _settle(
    sums: np.ndarray, area: int, limit: float, reached: np.ndarray, means: np.ndarray
) -> int:
    """Move the squares that are even enough from `reached` to `means`, and count them."""
    count = 0
    for row in range(len(sums)):
        for column in range(len(sums)):
            if reached[row, column]:
                r, g, b = sums[row, column, 0], sums[row, column, 1], sums[row, column, 2]
                if area * sums[row, column, 3] - (r * r + g * g + b * b) <= limit:
                    reached[row, column] = False
                    for k in range(3):
                        means[count, k] = int(sums[row, column, k] * (1 / area) + 0.5)
                    count += 1
    return count
