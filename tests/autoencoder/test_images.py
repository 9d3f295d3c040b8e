import jax
import numpy as np
import pytest

from conceptdet.autoencoder.images import strip_of
from conceptdet.autoencoder.step import cut
from conceptdet.images.picture import Picture
from tests.autoencoder.tiny import TINY, pictures, spooled

jitted_cut = jax.jit(cut, static_argnums=2)


@pytest.mark.parametrize(("height", "width"), [(20, 20), (20, 34), (34, 20), (20, 200), (90, 20)])
def test_the_crops_are_the_nine_at_the_corners_edges_and_centre_upright(height, width):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    images = spooled([Picture(pixels)])
    taken = {
        np.asarray(crop).tobytes()
        for step in range(30)
        for crop in np.asarray(jitted_cut(images.lines, images.crops(step, TINY), 16))
    }
    assert taken == {
        pixels[top : top + 16, left : left + 16].tobytes()
        for top in (0, (height - 16) // 2, height - 16)
        for left in (0, (width - 16) // 2, width - 16)
    }


@pytest.mark.parametrize(
    ("shape", "length"), [((40, 60), 30), ((10, 5, 3), 40), ((1, 1), 20), ((1, 60_000), 48)]
)
def test_the_short_side_is_resized_and_a_sliver_stays_small(shape, length):
    assert strip_of(Picture(np.zeros(shape, np.uint8)), TINY).lines.shape == (length, 20, 3)


def test_each_epoch_takes_every_image_once_in_an_order_of_its_own():
    images = spooled(pictures(7))
    lines = np.concatenate([images.crops(step, TINY).line for step in range(7)])
    epochs = (np.searchsorted(images.starts, lines, "right") - 1).reshape(4, 7)
    assert np.sort(epochs).tolist() == [list(range(7))] * 4
    assert len(np.unique(epochs, axis=0)) == 4
