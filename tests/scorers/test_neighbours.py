import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity

from conceptdet.blocks import Blocks
from conceptdet.errors import InputError
from conceptdet.scorers.neighbours import Neighbours, Reference, nearest
from conceptdet.scorers.screening import Screen
from conceptdet.scorers.training_set import Space

COSINE, HISTOGRAM, TANIMOTO = Space(), Space(is_histogram=True), Space("tanimoto")


def vectors_for(space, rng, count, width=40):
    """Columns from full to nearly empty, so that both parts of a screen are used."""
    filled = rng.random((count, width)) < np.linspace(1, 0, width) ** 3
    if space == TANIMOTO:
        return (rng.integers(1, 8, (count, width)) * filled).astype(np.uint8)
    values = rng.random((count, width)) if space.is_histogram else rng.normal(size=(count, width))
    return (values * filled).astype(np.float32)


def tanimoto(u, v):
    if not (u.any() and v.any()):
        return Fraction(not (u.any() or v.any()))
    a, b = (np.array([Fraction(int(x), int(w.sum())) for x in w]) for w in (u, v))
    return a @ b / (a @ a + b @ b - a @ b)


def assert_same(found, expected):
    np.testing.assert_array_equal(found.rows, expected.rows)
    np.testing.assert_array_equal(found.similarities, expected.similarities)


@pytest.mark.parametrize("space", [COSINE, HISTOGRAM])
def test_cosine_neighbours_equal_brute_force(space):
    rng = np.random.default_rng(0)
    queries, reference = vectors_for(space, rng, 30), vectors_for(space, rng, 700)
    eligible = rng.random(700) < 0.8
    prepare = np.sqrt if space.is_histogram else np.asarray
    table = cosine_similarity(prepare(queries.astype(float)), prepare(reference.astype(float)))
    table[:, ~eligible] = -2

    found = nearest(queries, Blocks.of(reference, 128), space, 20, eligible)

    np.testing.assert_array_equal(found.rows, np.argsort(-table, kind="stable")[:, :20])
    np.testing.assert_allclose(found.similarities, -np.sort(-table)[:, :20], rtol=1e-13)


@pytest.mark.parametrize("space", [TANIMOTO, Space("tanimoto", is_histogram=True)])
def test_tanimoto_neighbours_equal_brute_force_in_fractions_with_ties_by_row(space):
    rng = np.random.default_rng(1)
    vectors = (rng.integers(0, 4, (306, 5)) * (rng.random((306, 5)) < 0.4)).astype(np.uint8)
    vectors[0] = 0
    queries, reference = vectors[:6], vectors[6:]

    found = nearest(queries, Blocks.of(reference, 64), space, 40)

    for query, rows, similarities in zip(queries, found.rows, found.similarities, strict=True):
        ranked = sorted((-tanimoto(query, other), row) for row, other in enumerate(reference))[:40]
        assert rows.tolist() == [row for _, row in ranked]
        assert similarities.tolist() == [float(-value) for value, _ in ranked]


@given(
    space=st.sampled_from([COSINE, HISTOGRAM, TANIMOTO]),
    seed=st.integers(0, 99),
    distinct=st.sampled_from([1, 3, 200]),
    block_rows=st.integers(5, 200),
    k=st.sampled_from([1, 7, 60]),
    cache_bytes=st.sampled_from([0, 5000, 10**9]),
)
def test_neither_blocks_batch_nor_cache_change_a_bit(
    space, seed, distinct, block_rows, k, cache_bytes
):
    rng = np.random.default_rng(seed)
    pool = vectors_for(space, rng, distinct + 1)
    pool[0] = 0
    vectors = pool[rng.integers(0, len(pool), 206)]
    queries, reference = vectors[:6], vectors[6:]
    everything = nearest(queries, Blocks.of(reference), space, 200)

    searched = Reference(Blocks.of(reference, block_rows), space, cache_bytes=cache_bytes)

    assert_same(searched.nearest(queries, k), everything.first(k))
    alone = searched.nearest(queries[3:4], k)
    assert_same(alone, Neighbours(everything.rows[3:4, :k], everything.similarities[3:4, :k]))


def test_a_blas_that_rounds_as_badly_as_it_may_changes_nothing(monkeypatch):
    rng = np.random.default_rng(2)
    vectors = (1 + 1e-3 * rng.normal(size=(605, 64))).astype(np.float32)
    queries, reference = vectors[:5], Blocks.of(vectors[5:], 100)
    expected = nearest(queries, reference, COSINE, 600).first(10)
    products = Screen.products

    def noisy(self, points, room):
        found = products(self, points, room)
        return found + (64 * 2.0**-24 * rng.uniform(-1, 1, found.shape)).astype(np.float32)

    monkeypatch.setattr(Screen, "products", noisy)
    assert_same(nearest(queries, reference, COSINE, 10), expected)


def test_of_thousands_of_copies_the_first_are_the_neighbours():
    reference = np.tile(np.float32([[1, 2, 3]]), (5000, 1))
    reference[4000] = [1, 2, 4]
    found = nearest(np.float32([[1, 2, 4]]), Blocks.of(reference, 512), COSINE, 4)
    assert found.rows.tolist() == [[4000, 0, 1, 2]]


def test_a_zero_vector_is_like_nothing_by_cosine_and_like_other_zeros_by_tanimoto():
    reference = np.ones((100, 2), np.uint8)
    reference[90] = 0
    by_cosine, by_tanimoto = (
        nearest(np.zeros((1, 2)), Blocks.of(reference), space, 2) for space in (COSINE, TANIMOTO)
    )
    assert (by_cosine.rows.tolist(), by_cosine.similarities.tolist()) == ([[0, 1]], [[0, 0]])
    assert (by_tanimoto.rows.tolist(), by_tanimoto.similarities.tolist()) == ([[90, 0]], [[1, 0]])


@pytest.mark.parametrize("scale", [2.0**-140, 2.0**120])
def test_cosine_holds_at_both_ends_of_float32(scale):
    vectors = np.random.default_rng(3).integers(-99, 99, (200, 8)).astype(np.float32)
    scaled = (vectors.astype(float) * scale).astype(np.float32)
    assert_same(
        nearest(scaled[:9], Blocks.of(scaled), COSINE, 5),
        nearest(vectors[:9], Blocks.of(vectors), COSINE, 5),
    )


@pytest.mark.parametrize(
    ("queries", "eligible", "shape"),
    [(2, [1, 0, 1], (2, 2)), (2, [0, 0, 0], (2, 0)), (0, [1, 1, 1], (0, 3))],
)
def test_there_are_no_more_neighbours_than_eligible_rows(queries, eligible, shape):
    reference = Blocks.of(np.eye(3, dtype=np.float32), 1)
    found = nearest(np.ones((queries, 3)), reference, COSINE, 10**9, np.array(eligible, bool))
    assert found.rows.shape == found.similarities.shape == shape


def test_memory_stays_far_below_the_size_of_a_memory_mapped_reference(tmp_path):
    vectors = np.random.default_rng(4).random((20_000, 256), np.float32)
    np.save(tmp_path / "vectors.npy", vectors)
    blocks = Blocks.of(np.load(tmp_path / "vectors.npy", mmap_mode="r"), 500)
    nearest(vectors[:1], Blocks.of(vectors[:9]), HISTOGRAM, 1)  # compiling is not measured
    tracemalloc.start()
    found = Reference(blocks, HISTOGRAM, cache_bytes=2**20).nearest(vectors[-3:], 1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found.rows.tolist() == [[19_997], [19_998], [19_999]]
    assert peak < vectors.nbytes / 4


@pytest.mark.parametrize(
    ("query", "complaint"), [([1, 2, 3, 4], "have 3 values"), ([1, np.nan, 3], "NaN")]
)
def test_a_query_that_cannot_be_compared_is_refused(query, complaint):
    with pytest.raises(InputError, match=complaint):
        nearest(np.float32([query]), Blocks.of(np.eye(3, dtype=np.float32)), COSINE, 1)
