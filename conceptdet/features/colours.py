"""`qboc` and `gboc`: bags of colours over the leaves of a quad-tree.

The palette is k-means on the commonest colour of each small block of the sampled pictures. Each
leaf counts once, whatever its size, for the palette colour nearest its mean.
"""

from typing import Annotated, Literal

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
    """A square whose colours deviate by more grey levels than this is split."""
    smallest_leaf: Literal[1, 2, 4, 8, 16, 32] = 2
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
        from conceptdet.features.quadtree import leaves

        rgb, settings = picture.resized(_SIDE, _SIDE).rgb, self.settings
        levels = leaves(rgb, settings.smallest_leaf, settings.levels, settings.threshold)
        return np.array([self.codebook.count(means) for means in levels])


class GradedColours(QuadTreeColours):
    """A histogram for each size of leaf, so that flat areas and fine detail count apart."""

    def prepare(self, picture: Picture) -> np.ndarray:
        return shares(self._counts(picture).ravel())
