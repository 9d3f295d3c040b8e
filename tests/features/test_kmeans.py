import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from conceptdet.blocks import Blocks, Loop
from conceptdet.features import kmeans as module
from conceptdet.features.codebook import Codebook
from conceptdet.features.dsift import DenseSift, DenseSiftSettings
from conceptdet.features.kmeans import kmeans
from conceptdet.images.picture import Picture
from tests.features.scenes import scene


@pytest.fixture(scope="module")
def descriptors():
    pictures = [Picture(scene(seed, 100, 100)) for seed in range(8)]
    return np.vstack([DenseSift.descriptors(DenseSiftSettings(), picture) for picture in pictures])


def assert_nearest(rows, words):
    assert (Codebook(words).assign(rows) == cdist(rows, words, "sqeuclidean").argmin(axis=1)).all()


@pytest.mark.parametrize("width", [3, 38, 39, 128])
@pytest.mark.parametrize(("low", "high"), [(0, 256), (0, 2), (254, 256)])
def test_the_nearest_word_is_exact_and_a_tie_goes_to_the_first(width, low, high):
    # Rows of 254 and 255 have the largest products, the smallest differences, and many ties.
    rng = np.random.default_rng(0)
    assert_nearest(*(rng.integers(low, high, (count, width), np.uint8) for count in (700, 600)))


@pytest.mark.parametrize("words", [1, 20, 500])
def test_no_nearest_word_is_lost_where_the_bounds_are_tight(descriptors, words):
    # So few words lie wholly in the subspace, and their near twins differ by less than rounding.
    chosen = descriptors[::13][:words]
    twins = chosen ^ np.eye(128, dtype=np.uint8)[np.arange(words) % 128]
    assert_nearest(descriptors, np.vstack([twins, chosen, np.zeros_like(chosen[:1]), chosen]))


def test_the_inertia_is_level_with_scikit_learns(descriptors):
    centres = kmeans(Blocks.of(descriptors, 500), 40, 10, Loop(), seed=0)
    peer = KMeans(40, n_init=1, max_iter=20, random_state=0).fit(descriptors.astype(float))
    assert cdist(descriptors, centres, "sqeuclidean").min(axis=1).sum() < 1.015 * peer.inertia_


def test_well_parted_clusters_get_their_means():
    means = np.array([[20, 20], [20, 200], [230, 90]])
    rows = (means[:, None] + [[-3, 0], [1, 5], [2, -5]] * 100).reshape(-1, 2).astype(np.uint8)
    assert sorted(kmeans(Blocks.of(rows, 64), 3, 2, Loop(), seed=0).tolist()) == means.tolist()


@pytest.mark.parametrize(
    ("workers", "block_rows", "dtype"), [(2, 500, np.uint8), (7, 123, np.float32)]
)
def test_workers_and_blocks_do_not_change_the_centres(
    descriptors, workers, block_rows, dtype, monkeypatch
):
    expected = kmeans(Blocks.of(descriptors, 10**6), 20, 3, Loop(), seed=1)
    monkeypatch.setattr(module, "_SMALLEST_TASK", 1)
    monkeypatch.setattr(Loop, "workers", workers)
    blocks = Blocks.of(descriptors.astype(dtype), block_rows)
    assert np.array_equal(kmeans(blocks, 20, 3, Loop(), seed=1), expected)


@pytest.mark.parametrize("copies", [1, 500])
def test_with_fewer_distinct_rows_than_words_each_is_a_word(copies):
    rows = np.tile(np.array([[0, 0], [9, 9], [9, 10]], np.uint8), (copies, 1))
    blocks = Blocks([lambda: rows[:0], lambda: rows, lambda: rows[:0]], [0, len(rows), 0])
    centres = kmeans(blocks, 8, 3, Loop(), seed=0)
    assert centres.shape == (8, 2)
    assert np.array_equal(np.unique(centres, axis=0), rows[:3])
