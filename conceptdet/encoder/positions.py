"""Position embeddings for another grid of patches than the one that a network was trained on.

They are resampled by Keys' cubic convolution, in the two ways that PyTorch has: checkpoints with
registers were trained with its antialiased way (a = -0.5, a kernel as wide as the shrinking), and
those without with its plain way (a = -0.75, the edge repeated).
"""

import numpy as np


def resample_grid(positions: np.ndarray, side: int, antialias: bool) -> np.ndarray:
    """float32 (side, side, width) from (known side, known side, width)."""
    known = len(positions)
    ratio = known / side
    stretch, a = (max(ratio, 1), -0.5) if antialias else (1, -0.75)
    sources = np.arange(known) if antialias else np.arange(-2, known + 2)
    d = np.abs((np.arange(side)[:, None] + 0.5) * ratio - 0.5 - sources) / stretch
    weights = np.select(
        [d < 1, d < 2], [((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)]
    )
    weights = weights @ np.eye(known)[sources.clip(0, known - 1)]
    weights /= weights.sum(axis=1, keepdims=True)
    return np.einsum("ia,jb,abw->ijw", weights, weights, positions, optimize=True).astype("float32")
