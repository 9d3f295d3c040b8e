"""`fcth`: the Fuzzy Colour and Texture Histogram, of 192 bins.

One Haar step on a block's 4 x 4 cells gives a diagonal, a column and a row energy, each of which is
fuzzily low or high. A class is one of the eight combinations, weighted by its least membership.
"""

from functools import cache

import numpy as np

from conceptdet.features.fuzzy import Axis, FuzzyHistogram, membership

_CENTRES = np.array([
    [130.0887781556944, 9317.31301788632, 22434.355689233365, 43120.54860272206,
     83168.64016590505, 101430.52589975641, 174840.65838706805, 224480.41479670047],
    [130.0887781556944, 9317.31301788632, 22434.355689233365, 43120.54860272206,
     83168.64016590505, 151430.5258997564, 174840.65838706805, 224480.41479670047],
    [239.769468748322, 17321.70431233569, 39113.643180734696, 69333.51209387438,
     79122.46400035513, 90980.3325940354, 161795.93301552488, 184729.98648386425],
    [180.19686541079636, 23730.024499150866, 41457.152912541605, 53918.55437576842,
     69122.46400035513, 81980.3325940354, 91795.93301552488, 124729.98648386425],
])  # fmt: skip


class Fcth(FuzzyHistogram):
    centres = _CENTRES[[0, 1, 2, 2, 2, 2, 3, 3]]
    whole_luminance = True

    def cut(self, side: int, shortest_side: int) -> Axis:
        size = max(4, side // 80 * 2)
        # Quirk: a block that ends on the border is left out.
        return Axis((side - 1) // size, tuple(i * size // 4 for i in range(5)))

    def textures(self, sums: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
        cells = sums / np.outer(np.diff(down.cuts), np.diff(across.cuts))[..., None]
        tl, tr, bl, br = cells[::2, ::2], cells[::2, 1::2], cells[1::2, ::2], cells[1::2, 1::2]
        diagonal = _low_and_high(-tl + tr + bl - br, 90)
        column = _low_and_high(tl - tr + bl - br, 90)
        row = _low_and_high(-tl - tr + bl + br, 80)
        return np.minimum(np.minimum(diagonal[:, None], column)[:, :, None], row).reshape(8, -1)


class TiledFcth(Fcth):
    tiles = 4


def _low_and_high(details: np.ndarray, turn: int) -> np.ndarray:
    """(2, blocks) memberships of the energy of (2, 2, blocks) details."""
    # Quirk: a detail wraps round to a signed byte, so the strongest edges count as weak ones.
    # Its sign is lost in the square, so it need not be dropped first.
    wrapped = details.astype(np.int16).astype(np.int8)
    squares = np.square(wrapped, dtype=np.int32).sum(axis=(0, 1), dtype=np.int32)
    return _memberships(turn).take(squares, axis=1)


@cache
def _memberships(turn: int) -> np.ndarray:
    """In low and in high, for every sum of four squared details."""
    energy = np.sqrt(0.25 * np.arange(4 * 128**2 + 1))
    return np.array([membership(energy, 0, 0, 20, turn), membership(energy, 20, turn, 255, 255)])
