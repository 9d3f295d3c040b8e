import cv2
import numpy as np
import pytest

from conceptdet.images.picture import Picture
from tests.features.scenes import scene


def by_area(pixels):
    return cv2.resize(pixels, (256, 256), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("shape", [(300, 700), (1001, 513), (256, 2049), (1531, 1535)])
def test_a_shrunk_picture_is_close_to_the_mean_over_each_pixels_area(shape):
    pixels = cv2.resize(scene(0, 100, 100), shape[::-1], interpolation=cv2.INTER_CUBIC)
    assert cv2.absdiff(Picture(pixels).resized(256, 256).pixels, by_area(pixels)).mean() < 2


@pytest.mark.parametrize("side", [700, 767, 1000, 3001, 4000])
def test_stripes_too_fine_to_show_leave_about_as_little_as_by_area(side):
    # Each row has its own frequency, from one stripe an output pixel to the finest possible.
    frequencies = np.linspace(256 / side, 0.5, 256)[:, None]
    stripes = (127.5 + 127.5 * np.cos(2 * np.pi * frequencies * np.arange(side))).astype(np.uint8)
    left = Picture(stripes).resized(256, 256).pixels.std(axis=1)
    assert left.max() < 1.5 * by_area(stripes).std(axis=1).max()


def test_one_resize_serves_all_and_the_same_size_needs_none():
    picture = Picture(scene(0, 30, 40))
    assert picture.resized(256, 256) is picture.resized(256, 256)
    assert picture.resized(40, 30) is picture
