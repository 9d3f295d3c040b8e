"""What every scorer is: a way from vectors to a score for each concept."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from conceptdet.blocks import Arrays, Runner
from conceptdet.config.settings import Settings
from conceptdet.scorers.training_set import TrainingSet

S = TypeVar("S", bound=Settings)

NO_SCORE = -np.inf
"""A concept on which a scorer has no opinion. It is never picked."""

FOLDS = 5


@dataclass(frozen=True)
class Queries:
    """A batch of one feature's vectors. Scorers of one training set that are given the same batch
    leave in `found` what the others can use, such as its neighbours."""

    vectors: np.ndarray
    found: dict[Any, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Validated(Generic[S]):
    settings: S
    """With whatever the scorer tuned filled in."""
    state: Arrays
    """Learnt from all images."""
    held_out: np.ndarray
    """float32 (rows, concepts), each row scored without the labels of its group."""


def folds_of(groups: np.ndarray) -> np.ndarray:
    """Each image's fold. The groups are shuffled first, since ids often follow a pattern."""
    names, numbers = np.unique(groups, return_inverse=True)
    return np.random.default_rng(0).permutation(len(names))[numbers] % FOLDS


class Scorer(ABC, Generic[S]):
    """An image's scores depend on neither its batch, the runner, nor a save and a load."""

    schema: ClassVar[type[Settings]] = Settings

    def __init__(self, settings: S, state: Arrays, training: TrainingSet) -> None:
        self.settings = settings
        self.state = state
        self.training = training

    @classmethod
    def fit(cls, settings: S, training: TrainingSet, runner: Runner) -> Arrays:
        """The state. A scorer that needs only the training set has none."""
        return {}

    @classmethod
    def cross_validate(
        cls, settings: S, training: TrainingSet, rows: np.ndarray, runner: Runner
    ) -> Validated[S]:
        """Fit, and score `rows`, which make up two or more whole groups, as if they were new."""
        held_out = np.empty((len(rows), training.labels.shape[1]), np.float32)
        folds = folds_of(training.groups[rows])
        for fold in np.unique(folds):
            rest = training.without(rows[folds == fold])
            scorer = cls(settings, cls.fit(settings, rest, runner), rest)
            held_out[folds == fold] = scorer.score(
                Queries(training.vectors.take(rows[folds == fold]))
            )
        return Validated(settings, cls.fit(settings, training, runner), held_out)

    @abstractmethod
    def score(self, queries: Queries) -> np.ndarray:
        """float32 (queries, concepts): higher is likelier, and `NO_SCORE` is none."""
