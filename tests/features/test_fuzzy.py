import csv

import cv2
import numpy as np
import pytest

from conceptdet.config.settings import Settings
from conceptdet.features.registry import feature_class
from conceptdet.images.picture import Picture
from tests.features import plain_fuzzy
from tests.features.scenes import scene


def feature(name):
    return feature_class(name)(Settings(), {})


def random_pixels(seed, height, width):
    """Noise wraps FCTH's details; flat greys meet the luminance's rounding."""
    rng = np.random.default_rng(seed)
    steps = rng.integers(0, 256, (height // 5 + 1, width // 5 + 1), np.uint8)
    return [
        rng.integers(0, 256, (height, width, 3), np.uint8),
        steps.repeat(5, axis=0).repeat(5, axis=1)[:height, :width],
        scene(seed, height, width),
    ][seed % 3]


def test_every_bin_equals_lire(shared_data):
    folder = shared_data / "cedd-fcth"
    rows = list(csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        picture = Picture(cv2.imread(str(folder / row["image"]), cv2.IMREAD_COLOR_RGB))
        vector = feature(row["descriptor"]).prepare(picture)
        assert vector.tolist() == list(map(int, row["bins"].split(","))), row["image"]


# Each side of every size at which the blocks change; the last has several chunks of blocks.
SHAPES = [(1, 9), (2, 2), (3, 7), (4, 30), (5, 5), (39, 40), (39, 91), (40, 40), (64, 64)]
SHAPES += [(79, 161), (80, 80), (121, 83), (239, 241), (250, 403), (331, 242), (8, 700), (30, 1111)]


@pytest.mark.parametrize("name", ["cedd", "fcth"])
@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_the_bins_equal_the_plain_ones_to_the_last_bit(name, seed, shape):
    picture, ours = Picture(random_pixels(seed, *shape)), feature(name)
    bins = getattr(plain_fuzzy, name)(picture.rgb)
    assert ours.histograms(picture.pixels).ravel().tolist() == bins
    assert ours.prepare(picture).tolist() == plain_fuzzy.quantised(bins, ours.centres)


@pytest.mark.parametrize("name", ["cedd", "fcth"])
@pytest.mark.parametrize("seed", range(3))
def test_a_tiled_vector_is_its_tiles_vectors_row_by_row(name, seed):
    pixels = random_pixels(seed, 256, 256)
    tiles = [Picture(pixels[64 * y :, 64 * x :][:64, :64]) for y, x in np.ndindex(4, 4)]
    tiled = feature(f"{name}-4x4").prepare(Picture(pixels))
    assert tiled.tolist() == feature(name).describe(tiles).ravel().tolist()
