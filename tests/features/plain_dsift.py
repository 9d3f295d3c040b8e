"""Dense SIFT as it is defined: each cell of each descriptor summed afresh, in float64."""

import numpy as np


def plain_descriptors(grey, step, cell, root):
    dy, dx = np.gradient(grey.astype(float))
    angle = np.arctan2(dy, dx) * 8 / (2 * np.pi) % 8
    lower, beyond = np.floor(angle).astype(int), angle % 1
    oriented = np.zeros((*grey.shape, 8))
    y, x = np.indices(grey.shape)
    oriented[y, x, lower % 8] = np.hypot(dx, dy) * (1 - beyond)
    oriented[y, x, (lower + 1) % 8] = np.hypot(dx, dy) * beyond
    oriented = np.pad(oriented, [(cell - 1, cell - 1)] * 2 + [(0, 0)], mode="edge")

    reach = np.arange(1 - cell, cell)
    tent = 1 - abs(reach) / cell
    window = [
        np.exp(-0.5 * ((reach + cell * (i - 1.5)) / (2 * cell)) ** 2).mean() for i in range(4)
    ]

    def descriptor(top, left):
        cells = np.zeros((4, 4, 8))
        for i, j in np.ndindex(4, 4):
            patch = oriented[top + i * cell :, left + j * cell :][: len(tent), : len(tent)]
            cells[i, j] = window[i] * window[j] * np.einsum("y,x,yxo->o", tent, tent, patch)
        if not cells.any():
            return cells.ravel()
        capped = np.minimum(cells.ravel() / np.linalg.norm(cells), 0.2)
        return np.sqrt(capped / capped.sum()) if root else capped / np.linalg.norm(capped)

    tops, lefts = (range(0, side - 3 * cell, step) for side in grey.shape)
    return np.array([descriptor(top, left) for top in tops for left in lefts])
