"""Turning a stream of pictures into vectors while holding only one picture at a time."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from conceptdet.features.contract import Feature

if TYPE_CHECKING:
    from conceptdet.images.picture import Picture


class VectorBatch:
    """One feature's vectors for the pictures added so far. `finish` stands in for the feature's
    own, for running it elsewhere."""

    def __init__(
        self, feature: Feature, finish: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> None:
        self.size = 0
        self.seconds = 0.0
        self._feature = feature
        self._finish = finish or feature.finish
        self._prepared: list[np.ndarray] = []
        self._finished: list[np.ndarray] = []

    def add(self, picture: "Picture") -> None:
        start = time.perf_counter()
        self._prepared.append(self._feature.prepare(picture))
        self.seconds += time.perf_counter() - start
        self.size += 1
        if len(self._prepared) >= self._feature.batch_size:
            self._flush()

    def vectors(self) -> np.ndarray:
        """(size, dimension), in the order added."""
        self._flush()
        return np.concatenate(self._finished)

    def _flush(self) -> None:
        start = time.perf_counter()
        if self._prepared:
            self._finished.append(self._finish(np.stack(self._prepared)))
            self._prepared = []
        self.seconds += time.perf_counter() - start
