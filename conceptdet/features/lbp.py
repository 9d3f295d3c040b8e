"""`lbp`: local binary patterns (Ojala, Pietikäinen and Mäenpää), at several scales and by region.

A pixel's pattern has one bit for each of its eight neighbours, set where that one is brighter by
a margin. The 58 patterns with a single run of ones (spots, edges, corners) each have a bin, and all
others share one. It sees the grain of an image, which gradients averaged over cells do not.
"""

from typing import TYPE_CHECKING, Annotated

import msgspec
import numpy as np

from conceptdet.config.settings import Settings
from conceptdet.features.codebook import shares
from conceptdet.features.contract import Feature

if TYPE_CHECKING:
    from conceptdet.images.picture import Picture

Side = Annotated[int, msgspec.Meta(ge=3, le=2048)]

_RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
_PATTERNS = np.arange(256, dtype=np.uint8)
_IS_UNIFORM = np.bitwise_count(_PATTERNS ^ (_PATTERNS >> 1 | _PATTERNS << 7)) <= 2
_BIN_OF = np.where(_IS_UNIFORM, np.cumsum(_IS_UNIFORM), 0)
BINS = 59


class LbpSettings(Settings, frozen=True):
    sides: Annotated[tuple[Side, ...], msgspec.Meta(min_length=1, max_length=16)] = (256, 128, 64)
    """The picture is resized to a square of each side."""
    regions: Annotated[int, msgspec.Meta(ge=1, le=16)] = 3
    """Along each side."""
    margin: Annotated[int, msgspec.Meta(ge=0, le=255)] = 2
    """In grey levels. It keeps the noise of compression out of flat areas."""


class LocalPatterns(Feature[LbpSettings]):
    schema = LbpSettings
    is_histogram = True

    def prepare(self, picture: "Picture") -> np.ndarray:
        scales = [self._histogram(picture.resized(side, side).grey) for side in self.settings.sides]
        return np.concatenate(scales) / len(scales)

    def _histogram(self, grey: np.ndarray) -> np.ndarray:
        inner, regions = len(grey) - 2, self.settings.regions
        values = grey.astype(np.int16)
        bar = values[1:-1, 1:-1] + self.settings.margin
        patterns = np.zeros(bar.shape, np.uint8)
        for bit, (top, left) in enumerate(_RING):
            patterns |= (values[top : top + inner, left : left + inner] >= bar).view(
                np.uint8
            ) << bit
        strip = np.arange(inner) * regions // inner
        bins = (strip[:, None] * regions + strip) * BINS + _BIN_OF[patterns]
        return shares(np.bincount(bins.ravel(), minlength=regions**2 * BINS))
