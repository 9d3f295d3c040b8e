"""Real vectors and labels for the scorers' benchmarks, and ways to make more from them."""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from benchmarks.timing import ROCO
from conceptdet.blocks import Blocks, Loop
from conceptdet.features.contract import LearntFeature
from conceptdet.features.registry import feature_class
from conceptdet.images.reader import decode


def figures(part: str) -> list[Path]:
    return sorted((ROCO / part).iterdir())


def describe(name: str, paths: list[Path], learn_from: int = 300) -> np.ndarray:
    """The figures' vectors, with any codebook learnt from the first `learn_from` of them."""
    kind, state, rng = feature_class(name), {}, np.random.default_rng(0)
    settings = kind.schema()
    if issubclass(kind, LearntFeature):
        pictures = [decode(path.read_bytes()) for path in paths[:learn_from]]
        samples = [kind.sample(settings, picture, len(pictures), rng) for picture in pictures]
        state = kind.learn(settings, Blocks.of(np.vstack(samples)), Loop(), 0)
    feature = kind(settings, state)
    return np.vstack([feature.describe([decode(path.read_bytes())]) for path in paths])


def blends(histograms: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Histograms that each mix two of the given ones in a random proportion."""
    first, second = rng.integers(len(histograms), size=(2, count))
    share = rng.random((count, 1), np.float32)
    return share * histograms[first] + (1 - share) * histograms[second]


def zipf_labels(images: int, concepts: int, rng: np.random.Generator) -> csr_array:
    """5.6 concepts an image on average, the n-th commonest about 1 / (n + 2) as often."""
    odds = 1 / np.arange(3, concepts + 3)
    rows = np.repeat(np.arange(images), rng.geometric(1 / 5.75, images))
    columns = rng.choice(concepts, len(rows), p=odds / odds.sum())
    labels = csr_array((np.ones(len(rows), np.float32), (rows, columns)), (images, concepts))
    return labels.sign()
