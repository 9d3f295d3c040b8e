import numpy as np
import pytest

from conceptdet.config.settings import parse_settings
from conceptdet.errors import InputError
from conceptdet.features.colours import ColourSettings, GradedColours, QuadTreeColours
from conceptdet.features.quadtree import leaves
from conceptdet.images.picture import Picture
from tests.features.scenes import scene

BLACK, RED = (0, 0, 0), (200, 0, 0)


def plain_leaves(square, smallest, largest, threshold):
    side = len(square)
    deviation = np.sqrt(square.var(axis=(0, 1)).mean())
    if side == smallest or (side <= largest and deviation <= threshold):
        return [(side, *np.floor(square.mean(axis=(0, 1)) + 0.5))]
    quarters = [quarter for half in np.vsplit(square, 2) for quarter in np.hsplit(half, 2)]
    return [leaf for q in quarters for leaf in plain_leaves(q, smallest, largest, threshold)]


@pytest.mark.parametrize(
    ("smallest", "levels", "threshold"), [(2, 4, 30.1), (1, 7, 0), (4, 1, 10), (1, 3, 12.3)]
)
def test_the_leaves_are_those_of_a_recursive_split(smallest, levels, threshold):
    rgb, largest = scene(levels, 64, 64), smallest << (levels - 1)
    found = leaves(rgb, smallest, levels, threshold)
    ours = [(largest >> level, *mean) for level, means in enumerate(found) for mean in means]
    assert sorted(ours) == sorted(plain_leaves(rgb, smallest, largest, threshold))


def test_gboc_counts_each_size_of_leaf_apart_and_qboc_together():
    pixels = np.zeros((256, 256, 3), np.uint8)
    pixels[:2, :2] = RED
    # One square of 16 splits, and so does a quarter of it, and a quarter of that.
    counts = np.array([[255, 0], [3, 0], [3, 0], [3, 1]])
    learnt = ColourSettings(words=2), {"codebook": np.array([BLACK, RED], np.uint8)}
    assert GradedColours(*learnt).prepare(Picture(pixels)) == pytest.approx(counts.ravel() / 265)
    assert QuadTreeColours(*learnt).prepare(Picture(pixels)) == pytest.approx([264 / 265, 1 / 265])


def test_the_palette_is_learnt_from_each_blocks_commonest_colour_not_its_mean():
    block = np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)
    block[2, 1:] = RED
    colours = QuadTreeColours.descriptors(ColourSettings(), Picture(np.tile(block, (64, 64, 1))))
    assert colours.shape == (4096, 3)
    assert (colours == RED).all()


def test_leaves_larger_than_the_picture_are_refused():
    with pytest.raises(InputError, match="lower `levels`"):
        parse_settings(ColourSettings, {"smallest_leaf": 8, "levels": 7}, "gboc")
