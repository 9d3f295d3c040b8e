"""A pretrained encoder's description of the picture: any checkpoint of the DINOv2 family.

Each of a few blocks gives its class token, and the mean and the spread of its patch tokens. Each of
those is scaled to length 1 and they are joined. The last block varies most between images and so
leads; the earlier ones add the texture that tells one modality or organ from another.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Literal

import msgspec
import numpy as np

from conceptdet.blocks import Arrays
from conceptdet.config.settings import Settings
from conceptdet.encoder.checkpoint import read_checkpoint
from conceptdet.features.contract import PretrainedFeature
from conceptdet.images.picture import Picture

View = Literal["whole", "inner", "centre", "mirror"]
Depth = Annotated[float, msgspec.Meta(gt=0, le=1)]


class EncoderSettings(Settings, frozen=True):
    weights: Annotated[str, msgspec.Meta(min_length=1)] = "facebook/dinov2-small"
    """A name on the Hugging Face hub, or a folder."""
    size: Annotated[int, msgspec.Meta(ge=14, le=1036)] = 154
    """The side in pixels at which the network sees a view, rounded to whole patches."""
    views: Annotated[tuple[View, ...], msgspec.Meta(min_length=1, max_length=4)] = ("whole",)
    """Each costs one pass, and their vectors are averaged."""
    depths: Annotated[tuple[Depth, ...], msgspec.Meta(min_length=1)] = (0.5, 0.75, 1.0)
    """The blocks that are pooled, as shares of the network. Later blocks are not run."""


class Encoder(PretrainedFeature[EncoderSettings]):
    schema = EncoderSettings
    uses_gpu = True

    @classmethod
    def read_weights(cls, settings: EncoderSettings, read: Callable[[str], bytes]) -> Arrays:
        return read_checkpoint(settings.weights, read)

    def prepare(self, picture: Picture) -> np.ndarray:
        """uint8 (views, side, side, channels)."""
        views = [_view(picture, view, self._side) for view in self.settings.views]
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


def _view(picture: Picture, view: View, side: int) -> Picture:
    if view == "whole":
        return picture.resized(side, side)
    if view == "mirror":
        return Picture(np.ascontiguousarray(picture.resized(side, side).pixels[:, ::-1]))
    shape = np.array(picture.pixels.shape[:2])
    kept = 0.8 * shape if view == "inner" else 0.875 * shape.min()
    top, left = ((shape - kept) / 2).astype(int)
    return Picture(picture.pixels[top : shape[0] - top, left : shape[1] - left]).resized(side, side)
