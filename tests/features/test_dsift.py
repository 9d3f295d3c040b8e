import numpy as np
import pytest

from conceptdet.config.settings import parse_settings
from conceptdet.errors import InputError
from conceptdet.features.dsift import DenseSift, DenseSiftSettings
from conceptdet.features.gradients import dense_descriptors
from conceptdet.images.picture import Picture
from tests.features.plain_dsift import plain_descriptors
from tests.features.scenes import scene


@pytest.mark.parametrize("root", [False, True])
@pytest.mark.parametrize(("step", "cell"), [(8, 8), (4, 8), (8, 4), (6, 4), (5, 7), (9, 1)])
def test_descriptors_agree_with_the_plain_ones(step, cell, root):
    grey = scene(step, 57, 70, colour=False)
    plain = plain_descriptors(grey, step, cell, root)
    ours = dense_descriptors(grey, step, cell, root) / 255
    assert ours.shape == plain.shape
    assert np.linalg.norm(ours - plain, axis=1).max() < (0.08 if root else 0.03)


@pytest.mark.parametrize(("dy", "dx", "orientation"), [(0, 2, 0), (2, 2, 1), (2, 0, 2), (-2, 0, 6)])
def test_a_ramp_falls_in_one_orientation(dy, dx, orientation):
    y, x = np.indices((32, 32))
    descriptor = dense_descriptors((100 + dy * y + dx * x).astype(np.uint8), 8, 8, True)
    # All 16 cells are at or near the cap, so each has a sixteenth of the sum: 255 · √(1/16).
    assert (descriptor.reshape(16, 8).any(axis=0) == np.eye(8)[orientation]).all()
    assert descriptor[0, orientation::8] == pytest.approx(64, abs=1)


def test_a_flat_patch_has_the_zero_descriptor():
    assert not dense_descriptors(np.full((40, 40), 77, np.uint8), 8, 8, True).any()


def test_each_scale_adds_its_grid():
    settings = DenseSiftSettings(cell_sizes=(8, 16))
    assert DenseSift.descriptors(settings, Picture(scene(0, 90, 70))).shape == (29**2 + 26**2, 128)


def test_a_picture_gives_its_share_of_the_sample():
    settings = DenseSiftSettings(sample_descriptors=1000)
    rows = DenseSift.sample(settings, Picture(scene(0, 90, 70)), 8, np.random.default_rng(0))
    assert rows.shape == (125, 128)


def test_cells_too_large_for_the_picture_are_refused():
    with pytest.raises(InputError, match="three times"):
        parse_settings(DenseSiftSettings, {"side": 48, "cell_sizes": [4, 16]}, "dsift")
