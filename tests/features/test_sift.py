import cv2
import numpy as np

from conceptdet.features.sift import Sift, SiftSettings
from conceptdet.images.picture import Picture
from tests.features.scenes import scene


def opencv(grey):
    return cv2.SIFT.create().detectAndCompute(grey, None)[1]


def test_the_histogram_is_of_opencvs_descriptors_by_nearest_word():
    grey = scene(0, 120, 150, colour=False)
    words = opencv(scene(1, 120, 150, colour=False))[:20]
    nearest = np.linalg.norm(opencv(grey)[:, None] - words, axis=2).argmin(axis=1)
    vector = Sift(SiftSettings(), {"codebook": words.astype(np.uint8)}).prepare(Picture(grey))
    np.testing.assert_allclose(vector, np.bincount(nearest, minlength=20) / len(nearest), 1e-6)


def test_the_thresholds_are_loosened_for_a_faint_picture():
    faint = 100 + scene(0, 120, 150, colour=False) // 24
    assert not cv2.SIFT.create().detect(faint)
    assert len(Sift.descriptors(SiftSettings(), Picture(faint))) > 0


def test_a_picture_without_keypoints_has_the_zero_vector():
    sift = Sift(SiftSettings(), {"codebook": np.eye(3, 128, dtype=np.uint8)})
    assert sift.prepare(Picture(np.full((60, 60), 9, np.uint8))).tolist() == [0, 0, 0]


def test_a_large_picture_is_scaled_down_first():
    small = scene(0, 50, 100, colour=False)
    large = Picture(small.repeat(2, axis=0).repeat(2, axis=1))
    assert np.array_equal(Sift.descriptors(SiftSettings(longest_side=100), large), opencv(small))
