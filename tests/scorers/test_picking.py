import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.sparse import csr_array

from conceptdet.scorers.contract import NO_SCORE
from conceptdet.scorers.fusion import comb_sum
from conceptdet.scorers.picking import Picking, pick, tune_picking

SCORES = np.array(
    [[0.25, 1.0, 0.25, 0.5], [0.0, NO_SCORE, -1.0, 0.25], [NO_SCORE] * 4], dtype=np.float32
)


def picked(scores, picking):
    return [columns.tolist() for columns in pick(np.asarray(scores, np.float32), picking)]


def matrix(labels):
    return csr_array(np.asarray(labels, np.float32))


@pytest.mark.parametrize(
    ("picking", "expected"),
    [
        (Picking("top", 3), [[1, 3, 0], [3, 0, 2], []]),
        (Picking("top", 9), [[1, 3, 0, 2], [3, 0, 2], []]),
        (Picking("positive"), [[1, 3, 0, 2], [3], []]),
        (Picking("threshold", threshold=0.5), [[1, 3], [], []]),
        (Picking("threshold", threshold=0.5, at_least=1), [[1, 3], [3], []]),
        (Picking("threshold", threshold=-0.25, relative=0.5), [[1, 3], [3, 0], []]),
    ],
)
def test_each_rule_picks_what_it_says(picking, expected):
    assert picked(SCORES, picking) == expected


@given(
    arrays(
        np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([0, 1, -np.inf])
    ),
    st.integers(1, 4),
)
def test_the_top_concepts_are_those_of_a_plain_sort(scores, count):
    expected = [
        sorted(np.flatnonzero(row != NO_SCORE), key=lambda c: (-row[c], c))[:count]
        for row in scores
    ]
    assert picked(scores, Picking("top", count)) == expected


def test_no_image_gets_more_than_a_hundred_concepts():
    assert picked(np.ones((1, 300)), Picking("positive")) == [list(range(100))]


@pytest.mark.parametrize(("sizes", "count"), [([2, 3], 3), ([2, 2, 3], 2), ([0], 1), ([150], 100)])
def test_a_count_of_zero_becomes_the_rounded_mean_number_of_concepts(sizes, count):
    labels = matrix(np.arange(150) < np.array(sizes)[:, None])
    assert Picking("top").resolved(labels) == Picking("top", count)
    assert Picking("top", 7).resolved(labels) == Picking("top", 7)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e4, 5e4), (3, -100), (1e-6, 0)])
def test_tuning_finds_a_clean_cut_at_any_scale_and_leaves_empty_images_empty(scale, shift):
    rng = np.random.default_rng(0)
    truth = rng.random((200, 6)) < 0.25
    scores = ((truth + rng.uniform(-0.2, 0.2, truth.shape)) * scale + shift).astype(np.float32)
    found = picked(scores, tune_picking(scores, matrix(truth)))
    assert list(map(sorted, found)) == [np.flatnonzero(row).tolist() for row in truth]


def test_tuning_finds_a_fixed_count_where_only_the_order_means_anything():
    rng = np.random.default_rng(0)
    order = rng.permuted(np.tile(np.arange(10), (100, 1)), axis=1)
    scores = (order + 100 * rng.normal(size=(100, 1))).astype(np.float32)
    assert tune_picking(scores, matrix(order >= 6)) == Picking("top", 4)


def test_tuning_without_any_score_still_gives_a_rule():
    assert picked(SCORES[2:], tune_picking(SCORES[2:], matrix([[1, 0, 0, 0]]))) == [[]]


def test_comb_sum_counts_a_missing_score_as_zero_unless_all_miss():
    first = np.array([[1, NO_SCORE, NO_SCORE, 2]], np.float32)
    second = np.array([[4, -2, NO_SCORE, NO_SCORE]], np.float32)
    expected = np.array([[4, -1, NO_SCORE, 4]], np.float32)
    np.testing.assert_array_equal(comb_sum([first, second], [2, 0.5]), expected, strict=True)
