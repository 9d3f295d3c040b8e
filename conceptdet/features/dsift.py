"""`dsift`: a bag of SIFT descriptors taken on a regular grid."""

from typing import TYPE_CHECKING, Annotated

import msgspec
import numpy as np

from conceptdet.config.settings import Count, Natural
from conceptdet.features.bag import Bag, BagSettings

if TYPE_CHECKING:
    from conceptdet.images.picture import Picture

Pixels = Annotated[int, msgspec.Meta(ge=1, le=1024)]


class DenseSiftSettings(BagSettings, frozen=True):
    sample_images: Count = 500
    sample_descriptors: Natural = 100_000
    side: Pixels = 256
    """The picture is resized to a square of this side."""
    step: Pixels = 8
    cell_sizes: Annotated[tuple[Pixels, ...], msgspec.Meta(min_length=1, max_length=16)] = (8,)
    """One for each scale."""
    root: bool = True
    """RootSIFT."""

    def __post_init__(self) -> None:
        if 3 * max(self.cell_sizes) >= self.side:
            raise ValueError("no descriptor fits: make `side` more than three times any cell size")


class DenseSift(Bag[DenseSiftSettings]):
    schema = DenseSiftSettings
    width = 128

    @classmethod
    def descriptors(cls, settings: DenseSiftSettings, picture: "Picture") -> np.ndarray:
        from conceptdet.features.gradients import dense_descriptors

        grey = picture.resized(settings.side, settings.side).grey
        return np.vstack(
            [
                dense_descriptors(grey, settings.step, cell, settings.root)
                for cell in settings.cell_sizes
            ]
        )
