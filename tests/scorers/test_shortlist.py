import numpy as np
import pytest

from conceptdet.blocks import Blocks
from conceptdet.scorers.neighbours import nearest
from conceptdet.scorers.shortlist import ShortlistedReference, principal_axes
from conceptdet.scorers.training_set import Space

SPACE = Space()


@pytest.fixture(scope="module")
def task():
    """Vectors whose spread falls off along hidden axes, with copies and a zero among them."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(1540, 256)) / np.arange(1, 257) ** 0.6
    vectors = (hidden @ np.linalg.qr(rng.normal(size=(256, 256)))[0]).astype(np.float32)
    vectors[0], vectors[100::7] = 0, vectors[1]
    queries, reference = vectors[:40], vectors[40:]
    return queries, reference, principal_axes(Blocks.of(reference), SPACE, seed=0)


def test_a_shortlist_finds_nearly_all_neighbours_with_their_exact_similarities(task):
    queries, reference, axes = task
    blocks, eligible = Blocks.of(reference, 400), np.arange(len(reference)) % 5 > 0
    exact = nearest(queries, blocks, SPACE, 20, eligible)

    found = ShortlistedReference(blocks, SPACE, eligible, axes, 60).nearest(queries, 20)

    same = found.rows == exact.rows
    assert same.mean() > 0.99
    np.testing.assert_array_equal(found.similarities[same], exact.similarities[same])


def test_even_a_shortlist_that_misses_depends_on_neither_blocks_nor_batch(task):
    queries, reference, axes = task
    whole, cut = (
        ShortlistedReference(Blocks.of(reference, rows), SPACE, None, axes, 20)
        for rows in (4096, 33)
    )
    expected = whole.nearest(queries, 20).rows

    assert (expected != nearest(queries, whole.blocks, SPACE, 20).rows).any()
    np.testing.assert_array_equal([cut.nearest(q[None], 20).rows[0] for q in queries], expected)
    np.testing.assert_array_equal(cut.nearest(queries, 5).rows, expected[:, :5])


def test_products_of_projections_are_exact_in_float32(task):
    _, reference, axes = task
    searched = ShortlistedReference(Blocks.of(reference), SPACE, None, axes, 20)
    points = searched._project(SPACE.embed(np.vstack([reference[:200], axes.T])))
    assert points.dtype == np.float32
    np.testing.assert_array_equal(points @ points.T, points.astype(float) @ points.T.astype(float))
