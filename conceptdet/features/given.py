"""Vectors that the user computed elsewhere and brings as Parquet."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from conceptdet.config.settings import Settings
from conceptdet.errors import InputError
from conceptdet.features.contract import Feature

if TYPE_CHECKING:
    from conceptdet.images.picture import Picture

NEEDS_VECTORS = (
    "this model's vectors are not computed from pixels; give them as Parquet with --vectors "
    "to train, predict or compare, or in Python to Detector.predict_vectors"
)


class GivenVectors(Feature[Settings]):
    """Looked up by the image's id instead of computed."""

    def prepare(self, picture: "Picture") -> np.ndarray:
        raise InputError(NEEDS_VECTORS)


def check_given(features: Collection[str], vectors: str | None) -> None:
    """`--vectors` goes with the feature `vectors`, and only with it."""
    if "vectors" in features and vectors is None:
        raise InputError(NEEDS_VECTORS)
    if "vectors" not in features and vectors is not None:
        raise InputError("--vectors would not be used; train with --config own-vectors to use them")
