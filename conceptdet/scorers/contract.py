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


@dataclass(frozen=True)
class Queries:
    """A batch of one feature's vectors. Scorers of one training set that are given the same batch
    leave in `found` what the others can use, such as its neighbours."""

    vectors: np.ndarray
    found: dict[Any, Any] = field(default_factory=dict)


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

    @abstractmethod
    def score(self, queries: Queries) -> np.ndarray:
        """float32 (queries, concepts): higher is likelier, and `NO_SCORE` is none."""
