"""ROCO's figures, and features learnt from them without Spark."""

import numpy as np

from benchmarks.timing import ROCO
from conceptdet.blocks import Blocks, Loop
from conceptdet.features.contract import Feature, LearntFeature
from conceptdet.features.registry import feature_class
from conceptdet.images.picture import Picture


def files(part: str, every: int = 1) -> list[bytes]:
    return [path.read_bytes() for path in sorted((ROCO / part).iterdir())[::every]]


def learnt(name: str, pictures: list[Picture]) -> Feature:
    """The feature with its default settings, learnt from some of `pictures` if it must be."""
    kind = feature_class(name)
    settings = kind.schema()
    if not issubclass(kind, LearntFeature):
        return kind(settings, {})
    rng = np.random.default_rng(0)
    drawn = rng.permutation(len(pictures))[: kind.sample_size(settings)]
    rows = np.vstack([kind.sample(settings, pictures[i], len(drawn), rng) for i in drawn])
    return kind(settings, kind.learn(settings, Blocks.of(rows), Loop(), seed=0))


def describe_afresh(features: list[Feature], picture: Picture) -> list[np.ndarray]:
    """With none of the resizing that an earlier round left in `picture`."""
    fresh = Picture(picture.pixels)
    return [feature.prepare(fresh) for feature in features]
