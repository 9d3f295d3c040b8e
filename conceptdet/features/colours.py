"""`qboc` and `gboc`: bags of colours over the leaves of a quad-tree.

The palette is k-means on the commonest colour of each small block of the sampled pictures. A square
is split in four while the deviation of its pixels, the root of their variance averaged over R, G
and B, is above a threshold. Each leaf counts once, for the palette colour nearest its mean.
"""

from typing import Annotated, Literal

import cv2
import msgspec
import numpy as np

from conceptdet.config.settings import Count, Natural, NonNegative
from conceptdet.features.bag import Bag, BagSettings, Words
from conceptdet.features.codebook import shares
from conceptdet.images.picture import Picture

_SIDE = 256
_BLOCK = 4


class ColourSettings(BagSettings, frozen=True):
    words: Words = 50
    """The colours of the palette."""
    sample_images: Count = 200
    sample_descriptors: Natural = 50_000
    rounds: Natural = 2
    threshold: NonNegative = 10.0
    """In grey levels."""
    smallest_leaf: Literal[1, 2, 4, 8, 16, 32] = 4
    levels: Annotated[int, msgspec.Meta(ge=1, le=9)] = 4
    """How many sizes of leaf there are, each twice the one before."""

    def __post_init__(self) -> None:
        if self.smallest_leaf << (self.levels - 1) > _SIDE:
            raise ValueError(f"a leaf cannot be over {_SIDE} pixels: lower `levels`")


class QuadTreeColours(Bag[ColourSettings]):
    """One histogram over all leaves."""

    schema = ColourSettings
    width = 3

    @classmethod
    def descriptors(cls, settings: ColourSettings, picture: Picture) -> np.ndarray:
        """Each block's commonest colour; of several as common, the first."""
        rgb = picture.resized(_SIDE, _SIDE).rgb
        blocks = rgb.reshape(-1, _BLOCK, _SIDE // _BLOCK, _BLOCK, 3).transpose(1, 3, 0, 2, 4)
        pixels = blocks.reshape(_BLOCK**2, -1, 3)
        codes = pixels @ np.array([1 << 16, 1 << 8, 1], np.int32)
        commonest = (codes[:, None] == codes).sum(axis=0, dtype=np.uint8).argmax(axis=0)
        return pixels[commonest, np.arange(len(commonest))]

    def prepare(self, picture: Picture) -> np.ndarray:
        return shares(self._counts(picture).sum(axis=0))

    def _counts(self, picture: Picture) -> np.ndarray:
        """(levels, words): the leaves of each size and colour."""
        leaves = quad_tree(picture.resized(_SIDE, _SIDE).pixels, self.settings)
        words = len(self.codebook)
        return np.array([np.bincount(self.codebook.assign(means), None, words) for means in leaves])


class GradedColours(QuadTreeColours):
    """A histogram for each size of leaf, so that flat areas and fine detail count apart."""

    def prepare(self, picture: Picture) -> np.ndarray:
        return shares(self._counts(picture).ravel())


def quad_tree(pixels: np.ndarray, settings: ColourSettings) -> list[np.ndarray]:
    """For each size of leaf, largest first, the leaves' mean colours as uint8 (leaves, 3)."""
    tables = [np.atleast_3d(table) for table in cv2.integral2(pixels, sqdepth=cv2.CV_64F)]
    size = settings.smallest_leaf << (settings.levels - 1)
    reached = np.ones((len(pixels) // size,) * 2, bool)
    leaves = []
    while size >= settings.smallest_leaf:
        means = _square_means(tables[0], size)
        splits = np.zeros_like(reached)
        if size > settings.smallest_leaf:
            variances = _square_means(tables[1], size) - np.square(means)
            splits = reached & (variances.mean(axis=2) > settings.threshold**2)
        colours = np.rint(means[reached & ~splits]).astype(np.uint8)
        leaves.append(np.broadcast_to(colours, (len(colours), 3)))
        reached = splits.repeat(2, axis=0).repeat(2, axis=1)
        size //= 2
    return leaves


def _square_means(summed_area: np.ndarray, size: int) -> np.ndarray:
    """Exact, as the sums are whole numbers and the area is a power of two."""
    return np.diff(np.diff(summed_area[::size, ::size], axis=0), axis=1) / size**2
