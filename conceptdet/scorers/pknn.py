"""PKNN: each of an image's k neighbours shares one vote among its concepts.

    score(w) = sum over the neighbours j that have w of 1 / |W_j|

W_j is the concept list of image j. An image without concepts is no neighbour.
"""

from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from conceptdet.blocks import Arrays, Runner
from conceptdet.config.settings import Count, Natural, Settings
from conceptdet.scorers.contract import NO_SCORE, Queries, Scorer
from conceptdet.scorers.neighbours import Neighbours, Reference
from conceptdet.scorers.shortlist import ShortlistedReference, can_shortlist, principal_axes
from conceptdet.scorers.training_set import TrainingSet


class PknnSettings(Settings, frozen=True):
    k: Count = 100
    shortlist: Natural = 0
    """How many candidates an approximate search ranks; 0 searches exactly."""

    def __post_init__(self) -> None:
        if 0 < self.shortlist < self.k:
            raise ValueError(f"shortlist must be at least k ({self.k}), or 0 for an exact search")


S = TypeVar("S", bound=PknnSettings)


class Pknn(Scorer[S]):
    schema = PknnSettings

    @classmethod
    def fit(cls, settings: S, training: TrainingSet, runner: Runner) -> Arrays:
        if settings.shortlist and can_shortlist(training.vectors, training.space):
            return {"axes": principal_axes(training.vectors, training.space, training.seed)}
        return {}

    def score(self, queries: Queries) -> np.ndarray:
        named = self.opinions(queries).tocoo()
        scores = np.full(named.shape, NO_SCORE, np.float32)
        scores[named.row, named.col] = named.data
        return scores

    def opinions(self, queries: Queries) -> csr_array:
        """(queries, concepts) float64: the scores of the concepts that a neighbour has."""
        rows = self.neighbours(queries).rows
        count, k = rows.shape
        voters = csr_array(
            (np.ones(rows.size), rows.ravel(), k * np.arange(count + 1)),
            shape=(count, self._votes.shape[0]),
        )
        return voters @ self._votes

    def neighbours(self, queries: Queries) -> Neighbours:
        """The k neighbours, from an earlier search for as many or more if there was one."""
        key = ("neighbours", self.settings.shortlist)
        k = min(self.settings.k, self._reference.count)
        if key not in queries.found or queries.found[key].rows.shape[1] < k:
            queries.found[key] = self._reference.nearest(queries.vectors, k)
        return queries.found[key].first(k)

    @cached_property
    def _reference(self) -> Reference:
        vectors, space = self.training.vectors, self.training.space
        labelled = np.diff(self.training.labels.indptr) > 0
        if self.settings.shortlist and "axes" in self.state:
            axes = self.state["axes"]
            return ShortlistedReference(vectors, space, labelled, axes, self.settings.shortlist)
        return Reference(vectors, space, labelled)

    @cached_property
    def _votes(self) -> csr_array:
        labels = self.training.labels
        lengths = np.diff(labels.indptr)
        shares = 1 / np.repeat(lengths, lengths)
        return csr_array((shares, labels.indices, labels.indptr), shape=labels.shape)
