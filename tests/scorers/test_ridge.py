import numpy as np
import pytest
import sklearn.kernel_ridge
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from conceptdet.blocks import Blocks, Loop
from conceptdet.scorers.contract import Queries
from conceptdet.scorers.kernel import Kernel
from conceptdet.scorers.ridge import KernelRidge, RidgeSettings
from conceptdet.scorers.training_set import Space, TrainingSet
from tests.scorers.test_contract import Elsewhere

IMAGES = 330
RNG = np.random.default_rng(0)
VECTORS, QUERIES = (Space().embed(RNG.normal(size=(n, 12))) for n in (IMAGES, 20))
VECTORS[1] = VECTORS[0]
LABELS = (VECTORS @ RNG.normal(size=(12, 7)) > 0.5).astype(np.float32)
GROUPS = RNG.integers(0, 60, IMAGES)


def training_set(labels=LABELS):
    return TrainingSet(Blocks.of(VECTORS, 32), csr_array(labels), GROUPS)


def plain_kernel(state, left, right):
    return 1 + np.exp(-cdist(left * state["scale"], right * state["scale"], "sqeuclidean"))


def peer_scores(state, penalty, rows, queries):
    """scikit-learn's ridge on the Nyström features of the given rows."""
    landmarks = state["landmarks"] / state["scale"] + state["centre"]
    values, axes = np.linalg.eigh(plain_kernel(state, landmarks, landmarks))
    whiten = axes[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
    known, new = (plain_kernel(state, x, landmarks) @ whiten for x in (VECTORS[rows], queries))
    return Ridge(penalty, fit_intercept=False).fit(known, LABELS[rows]).predict(new)


def scores(settings, state):
    return KernelRidge(settings, state, training_set()).score(Queries(QUERIES))


def test_the_kernel_falls_by_the_sharpness_at_the_mean_distance_whatever_the_units():
    for points in (VECTORS, VECTORS / 100 + 0.5):
        kernel = Kernel.around(points, sharpness=3)
        assert np.log(kernel.among_landmarks() - 1).mean() == pytest.approx(-3, abs=1e-3)
        np.testing.assert_allclose(kernel(points), kernel.among_landmarks(), atol=1e-4)


def test_a_small_set_gets_exact_kernel_ridge():
    settings = RidgeSettings(penalty=0.5)
    state = KernelRidge.fit(settings, training_set(), Loop())
    peer = sklearn.kernel_ridge.KernelRidge(alpha=0.5, kernel="precomputed")
    peer.fit(plain_kernel(state, VECTORS, VECTORS), LABELS)
    expected = peer.predict(plain_kernel(state, QUERIES, VECTORS))
    np.testing.assert_allclose(scores(settings, state), expected, atol=5e-4)


@pytest.mark.parametrize("landmarks", [1, 40, 300])
def test_a_bigger_set_gets_ridge_on_nystrom_features_whoever_forms_the_sums(landmarks):
    settings = RidgeSettings(landmarks, penalty=0.5)
    state = KernelRidge.fit(settings, training_set(), Loop())
    assert state["weights"].shape == (landmarks, 7)
    elsewhere = KernelRidge.fit(settings, training_set(), Elsewhere(3))
    np.testing.assert_array_equal(elsewhere["weights"], state["weights"])
    expected = peer_scores(state, 0.5, slice(None), QUERIES)
    np.testing.assert_allclose(scores(settings, state), expected, atol=5e-4)


@pytest.mark.parametrize("landmarks", [40, 4096])
def test_held_out_scores_are_those_of_a_refit_without_the_group(landmarks):
    rows = np.flatnonzero(GROUPS < 3)
    found = KernelRidge.cross_validate(RidgeSettings(landmarks), training_set(), rows, Loop())
    for group in range(3):
        here = group == GROUPS
        expected = peer_scores(found.state, found.settings.penalty, ~here, VECTORS[here])
        np.testing.assert_allclose(found.held_out[here[rows]], expected, atol=2e-3)
    refit = KernelRidge.fit(found.settings, training_set(), Loop())
    np.testing.assert_array_equal(refit["weights"], found.state["weights"])


def test_noisy_labels_get_a_heavier_penalty_than_clean_ones_and_a_given_one_stands():
    def penalty(labels, given=0.0):
        settings, rows = RidgeSettings(penalty=given), np.arange(IMAGES)
        found = KernelRidge.cross_validate(settings, training_set(labels), rows, Loop())
        return found.settings.penalty

    assert penalty(LABELS[::-1]) > 4 * penalty(LABELS)
    assert penalty(LABELS, given=0.123) == 0.123
