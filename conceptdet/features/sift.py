"""`sift`: a bag of OpenCV's SIFT keypoints."""

from typing import Annotated

import cv2
import msgspec
import numpy as np

from conceptdet.config.settings import Natural
from conceptdet.features.bag import Bag, BagSettings, Words
from conceptdet.images.picture import Picture

# (contrast, edge) thresholds, each pair tried only if those before it find no keypoint:
# OpenCV's own, then a looser edge criterion, then a lower contrast as well.
_THRESHOLDS = ((0.04, 10), (0.04, 100), (0.004, 100))


class SiftSettings(BagSettings, frozen=True):
    words: Words = 1000
    rounds: Natural = 12
    longest_side: Annotated[int, msgspec.Meta(ge=16, le=16_384)] = 2048
    """A larger picture is scaled down to this first: SIFT takes about 240 bytes a pixel."""


class Sift(Bag[SiftSettings]):
    schema = SiftSettings
    width = 128

    @classmethod
    def descriptors(cls, settings: SiftSettings, picture: Picture) -> np.ndarray:
        grey = picture.grey
        scale = settings.longest_side / max(grey.shape)
        if scale < 1:
            height, width = (max(1, round(side * scale)) for side in grey.shape)
            grey = Picture(grey).resized(width, height).pixels
        for contrast, edge in _THRESHOLDS:
            sift = cv2.SIFT.create(contrastThreshold=contrast, edgeThreshold=edge)
            keypoints, descriptors = sift.detectAndCompute(grey, None)
            if keypoints:
                return descriptors.astype(np.uint8)
        return np.empty((0, cls.width), np.uint8)
