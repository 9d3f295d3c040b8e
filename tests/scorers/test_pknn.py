import numpy as np
import pytest
from scipy.sparse import csr_array

from conceptdet.blocks import Blocks, Loop
from conceptdet.config.settings import parse_settings
from conceptdet.errors import InputError
from conceptdet.scorers.contract import NO_SCORE, Queries
from conceptdet.scorers.neighbours import Reference
from conceptdet.scorers.pknn import Pknn, PknnSettings
from conceptdet.scorers.training_set import Space, TrainingSet
from conceptdet.scorers.walk import RandomWalk, WalkSettings

# Seen from QUERY, the images come in the order of their rows.
TRAINING = TrainingSet(
    Blocks.of(np.float32([[1, 0], [1, 1], [1, 2], [1, 3], [1, 4]]), 2),
    csr_array(np.float32([[1, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 1, 0], [0, 0, 0, 1]])),
    np.arange(5),
)
QUERY = np.float32([[1, 0]])


@pytest.mark.parametrize(
    ("k", "expected"),
    [
        (1, [1 / 2, 1 / 2, NO_SCORE, NO_SCORE]),
        (2, [3 / 2, 1 / 2, NO_SCORE, NO_SCORE]),
        (3, [11 / 6, 5 / 6, 1 / 3, NO_SCORE]),
        (100, [11 / 6, 5 / 6, 1 / 3, 1]),
    ],
)
def test_each_neighbour_with_concepts_shares_one_vote_among_them(k, expected):
    scores = Pknn(PknnSettings(k), {}, TRAINING).score(Queries(QUERY))
    np.testing.assert_array_equal(scores, np.float32([expected]))


def test_one_search_serves_every_scorer_whose_k_is_no_larger(monkeypatch):
    scorers = [
        Pknn(PknnSettings(3), {}, TRAINING),
        RandomWalk(WalkSettings(3), {}, TRAINING),
        Pknn(PknnSettings(1), {}, TRAINING),
        Pknn(PknnSettings(100), {}, TRAINING),
        Pknn(PknnSettings(50), {}, TRAINING),
    ]
    alone = [scorer.score(Queries(QUERY)) for scorer in scorers]
    searches, search = [], Reference.nearest
    monkeypatch.setattr(
        Reference, "nearest", lambda self, rows, k: searches.append(k) or search(self, rows, k)
    )
    shared = Queries(QUERY)

    np.testing.assert_array_equal([scorer.score(shared) for scorer in scorers], alone)
    assert searches == [3, 4]


def test_an_exact_scorer_never_takes_a_shortlists_neighbours():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(400, 400)).astype(np.float32)
    training = TrainingSet(Blocks.of(vectors), csr_array(np.eye(400)), np.arange(400))
    settings = PknnSettings(k=10, shortlist=10)
    rough = Pknn(settings, Pknn.fit(settings, training, Loop()), training)
    exact, shared = Pknn(PknnSettings(k=10), {}, training), Queries(vectors[:5])

    assert (rough.score(shared) != exact.score(shared)).any()
    np.testing.assert_array_equal(exact.score(shared), exact.score(Queries(vectors[:5])))


@pytest.mark.parametrize(("space", "width"), [(Space("tanimoto"), 400), (Space(), 50)])
def test_the_search_stays_exact_where_a_shortlist_would_save_nothing(space, width):
    vectors = Blocks.of(np.ones((400, width), np.uint8))
    training = TrainingSet(vectors, csr_array(np.eye(400)), np.arange(400), space)
    assert Pknn.fit(PknnSettings(shortlist=400), training, Loop()) == {}


def test_a_shortlist_shorter_than_k_is_refused():
    with pytest.raises(InputError, match=r"at least k \(100\)"):
        parse_settings(PknnSettings, {"shortlist": 99}, "preset")
