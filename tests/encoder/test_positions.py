import cv2
import numpy as np
import pytest
from PIL import Image

from conceptdet.encoder.positions import resample_grid

GRID = np.random.default_rng(0).normal(size=(37, 37, 1)).astype(np.float32)


@pytest.mark.parametrize("side", [1, 10, 16, 37, 50])
def test_the_plain_way_is_opencvs_and_the_antialiased_way_is_pillows(side):
    plain = cv2.resize(GRID[..., 0], (side, side), interpolation=cv2.INTER_CUBIC)
    smooth = Image.fromarray(GRID[..., 0]).resize((side, side), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(resample_grid(GRID, side, antialias=False)[..., 0], plain, atol=1e-4)
    np.testing.assert_allclose(resample_grid(GRID, side, antialias=True)[..., 0], smooth, atol=1e-4)
