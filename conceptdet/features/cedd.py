"""`cedd`: the Colour and Edge Directivity Descriptor, of 144 bins.

Five filters look at the mean luminance of a block's quarters. If none responds with 14 or more, the
block has no edge; otherwise it is in the class of each filter that comes near the strongest.
"""

import numpy as np

from conceptdet.features.fuzzy import Axis, FuzzyHistogram

_WEAKEST_EDGE = 14
_NEARNESS = np.array([0.68, 0.98, 0.98, 0.98, 0.98])[:, None]
_CENTRES = np.array([
    [180.19686541079636, 23730.024499150866, 61457.152912541605, 113918.55437576842,
     179122.46400035513, 260980.3325940354, 341795.9330155249, 554729.9864838643],
    [209.25176965926232, 22490.587286241735, 60250.893514185, 120705.78805758059,
     181128.08709063052, 234132.08135690057, 325660.6177331057, 520702.17585865746],
    [405.4642173212585, 4877.976331907148, 10882.170090625908, 18167.239081219657,
     27043.385568785292, 38129.413201299016, 52675.22131629386, 79555.40260700481],
    [968.8847597769558, 10725.15903365782, 24161.205360376698, 41555.91734438532,
     62895.62844640226, 93066.27137969488, 136976.13317822068, 262897.86056221306],
])  # fmt: skip


class Cedd(FuzzyHistogram):
    centres = _CENTRES[[0, 1, 2, 2, 3, 3]]
    whole_luminance = False

    def cut(self, side: int, shortest_side: int) -> Axis:
        # Quirk: what is left over is ignored, and of a side of 64 that is 24.
        blocks = 40 if shortest_side >= 80 else 20 if shortest_side >= 40 else side // 2
        half = side // max(blocks, 1) // 2
        return Axis(blocks, (0, half, 2 * half))

    def textures(self, sums: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
        # Quirk: a division in place of this product could give one more.
        (tl, tr), (bl, br) = np.trunc(sums * (4.0 / (down.cuts[-1] * across.cuts[-1])))
        root = np.sqrt(2)
        responses = np.abs(
            [
                2 * (tl - tr - bl + br),  # no direction
                tl + tr - bl - br,  # horizontal
                tl - tr + bl - br,  # vertical
                tl * root - br * root,  # 45 degrees
                tr * root - bl * root,  # 135 degrees
            ]
        )
        strongest = responses.max(axis=0)
        has_edge = strongest >= _WEAKEST_EDGE
        is_near = responses / np.maximum(strongest, _WEAKEST_EDGE) > _NEARNESS
        return np.vstack([~has_edge, is_near & has_edge], dtype=np.float64)


class TiledCedd(Cedd):
    tiles = 4
