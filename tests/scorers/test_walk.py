import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from conceptdet.blocks import Blocks
from conceptdet.config.settings import parse_settings
from conceptdet.errors import InputError
from conceptdet.scorers.contract import NO_SCORE, Queries
from conceptdet.scorers.training_set import TrainingSet
from conceptdet.scorers.walk import RandomWalk, WalkSettings


def walker(vectors, labels, **settings):
    training = TrainingSet(Blocks.of(vectors), csr_array(labels), np.arange(len(vectors)))
    return RandomWalk(WalkSettings(**settings), {}, training)


def solved_directly(labels, neighbours, restart):
    votes = (labels[neighbours] / labels[neighbours].sum(axis=1, keepdims=True)).sum(axis=0)
    nodes = np.flatnonzero(votes)
    v = votes[nodes] / votes.sum()
    shared = labels[:, nodes].T @ labels[:, nodes]
    np.fill_diagonal(shared, 0)
    moves = np.column_stack([edges / edges.sum() if edges.any() else v for edges in shared.T])
    r = np.full(len(votes), NO_SCORE)
    r[nodes] = np.linalg.solve(np.eye(len(v)) - (1 - restart) * moves, restart * v)
    return r


@given(
    seed=st.integers(0, 99),
    k=st.sampled_from([1, 5, 100]),
    concepts_an_image=st.sampled_from([0.3, 1, 6]),
    restart=st.sampled_from([0.001, 0.3, 0.9, 1]),
)
def test_the_walk_equals_a_direct_solve(seed, k, concepts_an_image, restart):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(300, 6)).astype(np.float32)
    odds = 1 / rng.permutation(np.arange(1, 151))
    labels = (rng.random((300, 150)) < concepts_an_image * odds / odds.sum()).astype(float)
    scorer = walker(vectors, labels.astype(np.float32), k=k, restart=restart)
    queries = Queries(vectors[:4])

    scores = scorer.score(queries)

    expected = [solved_directly(labels, rows, restart) for rows in scorer.neighbours(queries).rows]
    np.testing.assert_allclose(scores, expected, rtol=2e-7)


def test_a_concept_without_edges_restarts():
    # v = (1/4, 1/4, 1/2). The third keeps r = (0.3 + 0.7 r) / 2, which is 3/13.
    labels = np.float32([[1, 1, 0], [0, 0, 1]])
    scores = walker(np.eye(2, dtype=np.float32), labels).score(Queries(np.ones((1, 2))))
    np.testing.assert_array_equal(scores, np.float32([[5 / 13, 5 / 13, 3 / 13]]))


@pytest.mark.parametrize("restart", [0, 1.5])
def test_a_restart_that_is_no_chance_or_never_comes_is_refused(restart):
    with pytest.raises(InputError, match="restart"):
        parse_settings(WalkSettings, {"restart": restart}, "preset")
