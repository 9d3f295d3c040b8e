import numpy as np

from conceptdet.features.lbp import BINS, LbpSettings, LocalPatterns
from conceptdet.images.picture import Picture


def histogram(grey, regions=1):
    feature = LocalPatterns(LbpSettings(sides=(len(grey),), regions=regions), {})
    return feature.prepare(Picture(np.array(grey, np.uint8)))


def test_the_58_uniform_patterns_have_a_bin_each_and_the_other_198_share_one():
    bins = []
    for pattern in range(256):
        a, b, c, d, e, f, g, h = (200 * (pattern >> bit & 1) for bit in range(8))
        bins.append(histogram([[a, b, c], [h, 100, d], [g, f, e]]).argmax())
    assert np.bincount(bins).tolist() == [198] + [1] * 58


def test_a_difference_below_the_margin_is_flat():
    def with_corner(value):
        return histogram([[value, 9, 9], [9, 9, 9], [9, 9, 9]]).argmax()

    assert with_corner(9) == with_corner(10) != with_corner(11)


def test_each_region_counts_its_own_pixels():
    grey = np.zeros((6, 6))
    grey[0, 5] = 255  # It is the neighbour of one inner pixel, in the top right region.
    regions = histogram(grey, regions=2).reshape(4, BINS)
    np.testing.assert_array_equal(regions[:, 1] * 16, [4, 3, 4, 4])


def test_any_picture_gives_shares_of_one_whole():
    for shape in [(1, 1), (2, 700, 3), (300, 300)]:
        picture = Picture(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
        vector = LocalPatterns(LbpSettings(), {}).prepare(picture)
        assert (vector.shape, vector.dtype) == ((3 * 9 * BINS,), np.float32)
        np.testing.assert_allclose(vector.sum(), 1, rtol=1e-5)
