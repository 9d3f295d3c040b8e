"""A pretrained encoder's description of the picture: any checkpoint of the DINOv2 family.

Each of a few blocks gives its class token, and the mean and the spread of its patch tokens. Each of
those is scaled to length 1 and they are joined. The last block varies most between images and so
leads; the earlier ones add the texture that tells one modality or organ from another.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np

from conceptdet.blocks import Arrays
from conceptdet.config.settings import Settings
from conceptdet.encoder.checkpoint import read_checkpoint
from conceptdet.features.contract import PretrainedFeature
from conceptdet.images.picture import Picture

Shares = Annotated[
    tuple[Annotated[float, msgspec.Meta(gt=0, le=1)], ...],
    msgspec.Meta(min_length=1, max_length=16),
]


class EncoderSettings(Settings, frozen=True):
    weights: Annotated[str, msgspec.Meta(min_length=1)] = "facebook/dinov2-small"
    """A name on the Hugging Face hub, or a folder."""
    size: Annotated[int, msgspec.Meta(ge=14, le=1036)] = 140
    """The side in pixels of the square that the network sees, rounded to whole patches."""
    crops: Shares = (0.75,)
    """The middle of the picture, as a share of each side. Each costs a pass; they are averaged."""
    depths: Shares = (0.5, 0.75, 1.0)
    """The blocks that are pooled, as shares of the network. Later blocks are not run."""


class Encoder(PretrainedFeature[EncoderSettings]):
    schema = EncoderSettings
    uses_gpu = True

    @classmethod
    def read_weights(cls, settings: EncoderSettings, read: Callable[[str], bytes]) -> Arrays:
        return read_checkpoint(settings.weights, read)

    def prepare(self, picture: Picture) -> np.ndarray:
        """uint8 (crops, side, side, channels)."""
        side = self._side
        views = [_middle(picture, share).resized(side, side) for share in self.settings.crops]
        is_grey = len(self.state["mean"]) == 1
        return np.stack([view.grey[..., None] if is_grey else view.rgb for view in views])

    def finish(self, prepared: np.ndarray) -> np.ndarray:
        pooled = self._network(prepared.reshape(-1, *prepared.shape[2:]))
        pooled = pooled.reshape(*prepared.shape[:2], *pooled.shape[1:]).mean(axis=1)
        lengths = np.linalg.norm(pooled, axis=-1, keepdims=True)
        return (pooled / np.maximum(lengths, 1e-12)).reshape(len(prepared), -1)

    @property
    def _side(self) -> int:
        patch = len(self.state["patch/kernel"])
        return patch * max(round(self.settings.size / patch), 1)

    @cached_property
    def _network(self) -> Callable[[np.ndarray], np.ndarray]:
        from conceptdet.encoder.network import Transformer

        blocks = sum(name.endswith("/qkv/kernel") for name in self.state)
        taps = {max(round(depth * blocks), 1) for depth in self.settings.depths}
        return Transformer(self.state, self._side, sorted(taps))


def _middle(picture: Picture, share: float) -> Picture:
    height, width = picture.pixels.shape[:2]
    top, left = (int((side - 1) * (1 - share) / 2) for side in (height, width))
    return Picture(picture.pixels[top : height - top, left : width - left])
