"""What every scorer in the registry must do, with its default settings."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
import safetensors.numpy
from scipy.sparse import csr_array

from conceptdet.blocks import Blocks, Loop
from conceptdet.scorers.contract import NO_SCORE, Queries
from conceptdet.scorers.registry import SCORERS, scorer_class
from conceptdet.scorers.training_set import Space, TrainingSet
from conceptdet.storage.arrays import pack_arrays

SPACES = {"cosine": Space(), "histogram": Space(is_histogram=True), "tanimoto": Space("tanimoto")}


@dataclass
class Elsewhere:
    """Like a cluster: steps and results travel as bytes, and the last step finishes first."""

    workers: int

    def map(self, step, items, label):
        travel = lambda value: pickle.loads(pickle.dumps(value))  # noqa: E731
        return reversed([travel(travel(step)(travel(item))) for item in reversed(items)])


@pytest.fixture(params=SCORERS)
def kind(request):
    return scorer_class(request.param)


@pytest.fixture(params=SPACES)
def space(request):
    return SPACES[request.param]


def easy_images(count, space, seed):
    """Three sorts of image, each strong in its own columns, with two concepts of its own."""
    rng = np.random.default_rng(seed)
    sorts = np.arange(count)[:, None] % 3
    vectors = rng.integers(0, 3, (count, 24)) + 5 * (np.arange(24) // 8 == sorts)
    if space.is_histogram:
        vectors = vectors / vectors.sum(axis=1, keepdims=True)
    dtype = np.uint8 if space.metric == "tanimoto" else np.float32
    return vectors.astype(dtype), np.arange(6) % 3 == sorts


def training_set(vectors, labels, space):
    vectors.flags.writeable = False
    labels = csr_array(labels.astype(np.float32))
    return TrainingSet(Blocks.of(vectors, 128), labels, np.arange(len(vectors)), space)


def fitted(kind, training, runner=None):
    return kind(kind.schema(), kind.fit(kind.schema(), training, runner or Loop()), training)


def scores_of(scorer, vectors):
    scores = scorer.score(Queries(vectors))
    assert scores.dtype == np.float32
    assert scores.shape == (len(vectors), scorer.training.labels.shape[1])
    assert (np.isfinite(scores) | (scores == NO_SCORE)).all()
    return scores


def assert_true_concepts_lead(scores, truth):
    worst_true = np.where(truth, scores, np.inf).min(axis=1)
    assert (worst_true > np.where(truth, NO_SCORE, scores).max(axis=1)).all()


@pytest.fixture
def noisy(space):
    """Labels that cannot be learnt leave many close calls, where a last bit would show."""
    vectors, _ = easy_images(200, space, seed=0)
    return training_set(vectors, np.random.default_rng(0).random((200, 150)) < 0.03, space)


@pytest.fixture
def queries(space):
    return easy_images(60, space, seed=1)[0]


def test_it_learns_an_easy_task(kind, space):
    scorer = fitted(kind, training_set(*easy_images(360, space, seed=0), space))
    vectors, truth = easy_images(30, space, seed=1)
    assert_true_concepts_lead(scores_of(scorer, vectors), truth)


def test_an_image_scores_the_same_alone_and_anywhere_in_a_batch(kind, noisy, queries):
    scorer = fitted(kind, noisy)
    together = scores_of(scorer, queries)
    np.testing.assert_array_equal(scores_of(scorer, queries[::-1])[::-1], together)
    np.testing.assert_array_equal([scores_of(scorer, one[None])[0] for one in queries], together)


def test_it_scores_the_same_after_a_save_and_a_load(kind, noisy, queries):
    scorer = fitted(kind, noisy)
    state = safetensors.numpy.load(pack_arrays(scorer.state))
    for array in state.values():
        array.flags.writeable = False
    loaded = kind(scorer.settings, state, noisy)
    np.testing.assert_array_equal(scores_of(loaded, queries), scores_of(scorer, queries))


def test_it_scores_the_same_whoever_ran_its_steps(kind, noisy, queries):
    expected = scores_of(fitted(kind, noisy), queries)
    for workers in (2, 7):
        scores = scores_of(fitted(kind, noisy, Elsewhere(workers)), queries)
        np.testing.assert_array_equal(scores, expected)


def test_it_scores_the_same_whichever_scorers_saw_the_batch_before(kind, noisy, queries):
    shared = Queries(queries)
    for other in SCORERS:
        fitted(scorer_class(other), noisy).score(shared)
    scorer = fitted(kind, noisy)
    np.testing.assert_array_equal(scorer.score(shared), scores_of(scorer, queries))


def test_held_out_scores_do_not_know_their_images_labels(kind):
    vectors, _ = easy_images(30, Space(), seed=0)
    training = replace(training_set(vectors, np.eye(30), Space()), groups=np.arange(30) // 2)
    held_out = kind.cross_validate(kind.schema(), training, np.arange(30), Loop()).held_out
    assert (held_out.diagonal() <= 1e-3).all()


def test_a_lone_concept_scores_higher_on_images_that_have_it_or_is_always_given(kind, space):
    vectors, labels = easy_images(90, space, seed=0)
    scores = scores_of(fitted(kind, training_set(vectors, labels[:, :1], space)), vectors[:3])
    assert scores[0, 0] > 0
    assert scores[0, 0] >= scores[1:, 0].max()


@pytest.mark.parametrize("images", [1, 2, 3])
def test_very_few_images_are_enough(kind, space, images):
    vectors, labels = easy_images(images, space, seed=0)
    scores = scores_of(fitted(kind, training_set(vectors, labels, space)), vectors)
    assert (scores[labels] > 0).all()
    assert (scores[:, ~labels.any(axis=0)] <= 0).all()


def test_images_without_concepts_and_zero_vectors_do_no_harm(kind, space):
    vectors, labels = easy_images(450, space, seed=0)
    vectors[-45:], labels[-30:] = 0, False
    labels[:3] = False
    scorer = fitted(kind, training_set(vectors, labels, space))
    queries, truth = easy_images(31, space, seed=1)
    queries[-1] = 0
    assert_true_concepts_lead(scores_of(scorer, queries)[:-1], truth[:-1])


def test_nothing_but_zero_vectors_gives_every_image_the_same_scores(kind, space):
    vectors, labels = easy_images(9, space, seed=0)
    zeros = np.zeros_like(vectors)
    scores = scores_of(fitted(kind, training_set(zeros, labels, space)), zeros)
    assert (scores == scores[0]).all()


def test_a_training_set_without_any_concept_favours_none(kind, space, queries):
    vectors, labels = easy_images(9, space, seed=0)
    scorer = fitted(kind, training_set(vectors, np.zeros_like(labels), space))
    assert (scores_of(scorer, queries) <= 0).all()


def test_an_empty_batch_has_no_scores(kind, noisy, queries):
    assert scores_of(fitted(kind, noisy), queries[:0]).size == 0
