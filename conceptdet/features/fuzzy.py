"""What CEDD and FCTH share (Chatzichristofis and Boutalis, 2008).

The image is cut into blocks. A block has 24 fuzzy colour weights C from its mean colour, and a
weight T for each texture class from the luminance of its cells. It adds T[class] · C[colour] to bin
24 · class + colour. Each bin's share of the total is then quantised to a level from 0 to 7.

The vectors equal LIRE's in every bin. That takes float64 throughout, each sum in the order written,
and a few oddities, which are marked as quirks.
"""

from abc import abstractmethod
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from conceptdet.config.settings import Settings
from conceptdet.features.contract import Feature

if TYPE_CHECKING:
    from conceptdet.images.picture import Picture

_TILE = 64
# A long thin image has millions of blocks. So many are held at once.
_CHUNK = 8192


def membership(z: np.ndarray, p: int, q: int, s: int, t: int) -> np.ndarray:
    """In the fuzzy set that rises from p to q, is 1 up to s, and falls to t; z within its scale."""
    rising = (z - p) / (q - p) if p < q else 1.0
    falling = (z - s) / (s - t) + 1 if s < t else 1.0
    return np.clip(np.minimum(rising, falling), 0, 1)


def _table(size: int, *sets: tuple[int, int, int, int]) -> np.ndarray:
    return np.column_stack([membership(np.arange(size), *corners) for corners in sets])


# Red, orange, yellow, green, cyan, blue, magenta, and red again.
_HUES = _table(
    360,
    (0, 0, 5, 10),
    (5, 10, 35, 50),
    (35, 50, 70, 85),
    (70, 85, 150, 165),
    (150, 165, 195, 205),
    (195, 205, 265, 280),
    (265, 280, 315, 330),
    (315, 330, 360, 360),
)
# Of a saturation or a value: weak or dark, strong, medium, bright; then, for shades, low and high.
_GRADES = _table(
    256,
    (0, 0, 10, 75),
    (10, 75, 255, 255),
    (10, 75, 180, 220),
    (180, 220, 255, 255),
    (0, 0, 68, 188),
    (68, 188, 255, 255),
)


class Axis(NamedTuple):
    """How one side of an image is cut."""

    blocks: int
    cuts: tuple[int, ...]
    """Where a block's cells begin, then where it ends."""


class FuzzyHistogram(Feature[Settings]):
    metric = "tanimoto"
    tiles: ClassVar[int] = 1
    """Along each side. With several, the picture is resized and each tile is described alone."""
    centres: ClassVar[np.ndarray]
    """(classes, 8): the share, in millionths, that each level stands for."""
    whole_luminance: ClassVar[bool]
    """Whether a pixel's luminance loses its fraction."""

    @abstractmethod
    def cut(self, side: int, shortest_side: int) -> Axis: ...

    @abstractmethod
    def textures(self, sums: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
        """(classes, blocks) weights, from (cells down, cells across, blocks) sums of luminance."""

    def prepare(self, picture: "Picture") -> np.ndarray:
        if self.tiles > 1:
            picture = picture.resized(self.tiles * _TILE, self.tiles * _TILE)
        bins = self.histograms(picture.pixels)
        totals = np.cumsum(bins.reshape(len(bins), -1), axis=1)[:, -1]
        # Most bins are empty, and those are at level 0.
        filled = tiles, classes, _ = np.nonzero(bins > 0)
        shares = bins[filled] / totals[tiles]
        levels = np.zeros(bins.shape, np.uint8)
        levels[filled] = np.abs(shares[:, None] - self.centres[classes] / 1_000_000).argmin(axis=1)
        return levels.ravel()

    def histograms(self, pixels: np.ndarray) -> np.ndarray:
        """The (tiles, classes, 24) bins before they are quantised."""
        from conceptdet.features.fuzzy_loops import add_blocks, sum_blocks

        height, width = (side // self.tiles for side in pixels.shape[:2])
        down, across = (self.cut(side, min(height, width)) for side in (height, width))
        cuts = np.array(down.cuts), np.array(across.cuts)
        # One array type for grey and colour, so that numba compiles once.
        pixels = np.ascontiguousarray(pixels).reshape(*pixels.shape[:2], -1)

        bins = np.zeros((self.tiles**2, len(self.centres), 24))
        for first in range(0, self.tiles**2 * down.blocks * across.blocks, _CHUNK):
            corners, tiles = _blocks(first, down, across, self.tiles, pixels.shape[1])
            sums = np.zeros((len(down.cuts) - 1, len(across.cuts) - 1, len(corners)))
            colours = np.zeros((len(corners), 3), np.int64)
            sum_blocks(pixels, corners, *cuts, self.whole_luminance, sums, colours)
            colours //= down.cuts[-1] * across.cuts[-1]
            add_blocks(colours, self.textures(sums, down, across), tiles, _HUES, _GRADES, bins)
        return bins


@lru_cache(maxsize=8)
def _blocks(
    first: int, down: Axis, across: Axis, tiles: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """For a chunk of the blocks, in the order of their sums: the first pixel, and the tile."""
    grid = (tiles, tiles, down.blocks, across.blocks)
    blocks = np.arange(first, min(first + _CHUNK, prod(grid)))
    tile_row, tile_column, row, column = np.unravel_index(blocks, grid)
    top = _TILE * tile_row + down.cuts[-1] * row
    left = _TILE * tile_column + across.cuts[-1] * column
    return top * width + left, tile_row * tiles + tile_column
