"""The labelled images as one feature sees them."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.sparse import csr_array

from conceptdet.blocks import Blocks


@dataclass(frozen=True)
class Space:
    """How a feature's vectors are compared."""

    metric: Literal["cosine", "tanimoto"] = "cosine"
    is_histogram: bool = False

    def embed(self, vectors: np.ndarray) -> np.ndarray:
        """float32 rows of length 1 (or 0) whose dot product is their cosine."""
        points = vectors.astype(np.float32)
        if self.is_histogram:
            np.sqrt(points, out=points)
        lengths = np.linalg.norm(points, axis=1, keepdims=True)
        return np.divide(points, lengths, out=points, where=lengths > 0)


@dataclass(frozen=True)
class TrainingSet:
    """Rows are images in order of id and columns concepts in order of id, so a tie broken by
    position is broken by id. An image may have no concepts."""

    vectors: Blocks
    """(images, dimension) float32 or uint8, as the feature gave them."""
    labels: csr_array
    """(images, concepts) float32 ones."""
    groups: np.ndarray
    """(images,) int: images with the same number are never split by tuning."""
    space: Space = Space()
    seed: int = 0

    def subset(self, rows: np.ndarray) -> Self:
        """Some of the images, in memory, with all the concepts."""
        vectors = Blocks.of(self.vectors.take(rows))
        return replace(self, vectors=vectors, labels=self.labels[rows], groups=self.groups[rows])
