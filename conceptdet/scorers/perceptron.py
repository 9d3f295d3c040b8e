"""One perceptron for each of the most frequent concepts, by stochastic gradient descent.

At sample t = 0, 1, ... with vector x and label y = +1 or -1:

    u = rate(t) weight(y) y   if y (w.x + b) <= 0,   else 0
    w = (1 - rate(t) penalty) w + u x
    b = b + u

    decaying:  rate(t) = 1 / (penalty t + 1),  weight(y) = 1
    balanced:  rate(t) = 1,  no penalty,  weight(y) = n / (2 n_y)

The decaying schedule's shrinking factors telescope: before sample t their product is
(1 - penalty) / (penalty (t - 1) + 1). It is kept apart as a scale, so w changes only at a mistake.
As in scikit-learn, w is float64 for float64 vectors and float32 for others, and b is float64.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from math import ceil
from typing import Annotated, Literal

import msgspec
import numpy as np
from scipy.sparse import csr_array

from conceptdet.blocks import BLOCK_ROWS, Arrays, Blocks, Runner
from conceptdet.config.settings import Count, Natural, Settings
from conceptdet.scorers.contract import NO_SCORE, Queries, Scorer
from conceptdet.scorers.lanes import LANES
from conceptdet.scorers.perceptron_loops import compress, learn, products
from conceptdet.scorers.training_set import TrainingSet, check_queries

_VALUES_AT_ONCE = 2**19
_TASK_BYTES = 64 * 2**20
_TASK_TILES = 32


class PerceptronSettings(Settings, frozen=True):
    schedule: Literal["decaying", "balanced"] = "decaying"
    epochs: Count = 50
    concepts: Natural = 1000
    """How many of the most frequent concepts get a perceptron; 0 is all."""
    penalty: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.005
    """The decaying schedule's L2 penalty."""


class Perceptrons(Scorer[PerceptronSettings]):
    """The state holds `concepts`, commonest first, their `intercepts`, and their weights as
    `tiles`, (tiles, dimension, 64)."""

    schema = PerceptronSettings

    @classmethod
    def fit(cls, settings: PerceptronSettings, training: TrainingSet, runner: Runner) -> Arrays:
        counts = np.bincount(training.labels.indices, minlength=training.labels.shape[1])
        concepts = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        concepts = concepts[: settings.concepts or None]
        tiles = _zero_tiles(len(concepts), training.vectors)
        intercepts = np.zeros(len(concepts))
        spans = _task_spans(tiles, runner.workers)
        lanes = [slice(LANES * span.start, LANES * span.stop) for span in spans]
        step = partial(_train, settings, training.vectors, training.seed)
        tasks = [training.labels[:, concepts[some]].astype(bool) for some in lanes]
        results = runner.map(step, tasks, "perceptrons")
        for span, some, result in zip(spans, lanes, results, strict=True):
            tiles[span], intercepts[some] = result
        return {"concepts": concepts, "tiles": tiles, "intercepts": intercepts}

    def score(self, queries: Queries) -> np.ndarray:
        concepts, intercepts = self.state["concepts"], self.state["intercepts"]
        tiles = np.ascontiguousarray(self.state["tiles"])
        vectors = np.ascontiguousarray(queries.vectors, tiles.dtype)
        check_queries(vectors, tiles.shape[1])
        scores = np.full((len(vectors), self.training.labels.shape[1]), NO_SCORE, np.float32)
        for rows in _runs(len(vectors), _rows_at_once(tiles)):
            samples = compress(vectors[rows])
            for tile, some in zip(tiles, _runs(len(concepts), LANES), strict=True):
                dots = products(tile, samples)[:, : len(concepts[some])]
                scores[rows, concepts[some]] = dots + intercepts[some]
        return scores


def sample_order(images: int, seed: int, epochs: int) -> Iterator[np.ndarray]:
    """Each epoch's stretches of rows in random order, shuffled within, so that vectors stream."""
    rng = np.random.default_rng(seed)
    stretches = [np.arange(run.start, run.stop) for run in _runs(images, BLOCK_ROWS)]
    for _ in range(epochs):
        for stretch in rng.permutation(len(stretches)):
            yield rng.permutation(stretches[stretch])


def _train(
    settings: PerceptronSettings, vectors: Blocks, seed: int, labels: csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """The tiles and intercepts for the concepts that are the columns of `labels`."""
    images, concepts = labels.shape
    tiles = _zero_tiles(concepts, vectors)
    intercepts = np.zeros((len(tiles), LANES))
    pulls = _by_tile(_pulls(settings, labels))
    penalty = settings.penalty if settings.schedule == "decaying" else 0.0
    shown = 0
    for stretch in sample_order(images, seed, settings.epochs):
        # A block may be costly to load, and a stretch returns to the same few many times.
        at_hand = replace(vectors, loaders=[cache(load) for load in vectors.loaders])
        for run in _runs(len(stretch), _rows_at_once(tiles)):
            rows = stretch[run]
            samples = compress(at_hand.take(rows).astype(tiles.dtype, copy=False))
            truth = _by_tile(labels[rows].toarray())
            t = shown + np.arange(len(rows) + 1)
            rates, scales = 1 / (penalty * t + 1), (1 - penalty) / (penalty * (t - 1) + 1)
            for i, tile in enumerate(tiles):
                learn(tile, intercepts[i], samples, truth[i], pulls[i], rates, scales)
            shown += len(rows)
    tiles *= scales[-1]
    return tiles, intercepts.ravel()[:concepts]


def _pulls(settings: PerceptronSettings, labels: csr_array) -> np.ndarray:
    """(2, concepts): y weight(y) for y = -1 and y = +1."""
    images, concepts = labels.shape
    weights = np.ones((2, concepts))
    if settings.schedule == "balanced":
        positives = np.bincount(labels.indices, minlength=concepts)
        weights = images / (2 * np.maximum([images - positives, positives], 1))
    return weights * [[-1], [1]]


def _by_tile(table: np.ndarray) -> np.ndarray:
    """(rows, concepts) as (tiles, rows, 64), filled up with zeros."""
    filled = np.pad(table, [(0, 0), (0, -table.shape[1] % LANES)])
    return np.ascontiguousarray(filled.reshape(len(table), -1, LANES).swapaxes(0, 1))


def _zero_tiles(concepts: int, vectors: Blocks) -> np.ndarray:
    """Starting on a cache line, so that no load of a row straddles two."""
    first = vectors[0]
    dtype = np.dtype(np.float64 if first.dtype == np.float64 else np.float32)
    shape = (ceil(concepts / LANES), first.shape[1], LANES)
    memory = np.zeros(np.prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % 64)


def _task_spans(tiles: np.ndarray, workers: int) -> list[slice]:
    """Few tasks, since each reads all the vectors; as many for every worker; none too large."""
    rounds = ceil(max(tiles.nbytes / _TASK_BYTES, len(tiles) / _TASK_TILES) / workers)
    tasks = min(rounds * workers, len(tiles))
    return [slice(len(tiles) * i // tasks, len(tiles) * (i + 1) // tasks) for i in range(tasks)]


def _rows_at_once(tiles: np.ndarray) -> int:
    return int(np.clip(_VALUES_AT_ONCE // tiles.shape[1], 1, BLOCK_ROWS))


def _runs(count: int, length: int) -> Iterator[slice]:
    return (slice(start, min(start + length, count)) for start in range(0, count, length))
