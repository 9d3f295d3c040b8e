"""What the bags of SIFT words and of colours share: a codebook learnt by k-means."""

import logging
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, ClassVar, TypeVar

import msgspec
import numpy as np

from conceptdet.blocks import Arrays, Blocks, Runner
from conceptdet.config.settings import Count, Natural, Settings
from conceptdet.features.codebook import Codebook, shares
from conceptdet.features.contract import LearntFeature
from conceptdet.features.kmeans import kmeans

if TYPE_CHECKING:
    from conceptdet.images.picture import Picture

log = logging.getLogger(__name__)

Words = Annotated[int, msgspec.Meta(ge=1, le=65_536)]


class BagSettings(Settings, frozen=True):
    words: Words = 512
    sample_images: Count = 500
    sample_descriptors: Natural = 0
    """The most descriptors that k-means sees, drawn evenly from the images; 0 for all."""
    rounds: Natural = 5
    """Rounds of k-means over the whole sample."""


S = TypeVar("S", bound=BagSettings)


class Bag(LearntFeature[S]):
    """A picture's vector is each word's share of its local descriptors."""

    is_histogram = True
    width: ClassVar[int]

    @classmethod
    @abstractmethod
    def descriptors(cls, settings: S, picture: "Picture") -> np.ndarray:
        """uint8 (rows, width); maybe no rows."""

    @classmethod
    def sample_size(cls, settings: S) -> int:
        return settings.sample_images

    @classmethod
    def sample(
        cls, settings: S, picture: "Picture", pictures: int, rng: np.random.Generator
    ) -> np.ndarray:
        descriptors = cls.descriptors(settings, picture)
        quota = -(-settings.sample_descriptors // pictures)
        if 0 < quota < len(descriptors):
            return descriptors[rng.choice(len(descriptors), quota, replace=False)]
        return descriptors

    @classmethod
    def learn(cls, settings: S, samples: Blocks, runner: Runner, seed: int) -> Arrays:
        if not samples.rows:
            log.warning("No sampled image has a descriptor, so this feature will tell none apart.")
            return {"codebook": np.zeros((settings.words, cls.width), np.uint8)}
        return {"codebook": kmeans(samples, settings.words, settings.rounds, runner, seed)}

    @cached_property
    def codebook(self) -> Codebook:
        return Codebook(self.state["codebook"])

    def prepare(self, picture: "Picture") -> np.ndarray:
        return shares(self.codebook.count(self.descriptors(self.settings, picture)))
