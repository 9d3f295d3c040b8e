import numpy as np
import pytest
from scipy.sparse import csr_array

from conceptdet.scorers.calibration import Calibration
from conceptdet.scorers.contract import NO_SCORE


def fit(scores, truth):
    return Calibration.fit(scores.astype(np.float32), csr_array(truth.astype(np.float32)))


def test_it_recovers_the_probabilities_behind_distorted_scores_and_keeps_their_order():
    rng = np.random.default_rng(0)
    chances = rng.random((2000, 30)) ** 4
    calibration = fit(40 * np.sqrt(chances) - 7, rng.random(chances.shape) < chances)
    probes = np.linspace(0.01, 0.95, 50)
    found = calibration.apply(40 * np.sqrt(probes)[None] - 7)[0]
    np.testing.assert_allclose(found, probes, atol=0.05)
    assert (np.diff(found) > 0).all()


def test_a_few_cleanly_separated_images_do_not_prove_certainty():
    truth = np.arange(16)[:, None] < 8
    [[low, high]] = fit(truth * 1.0, truth).apply(np.array([[0.0, 1.0]]))
    assert (low, high) == pytest.approx((0.1, 0.9))


@pytest.mark.parametrize("value", [0.0, 5.0, NO_SCORE])
@pytest.mark.parametrize("true", [False, True])
def test_scores_or_labels_that_are_all_alike_still_give_probabilities(value, true):
    calibration = fit(np.full((4, 3), value), np.full((4, 3), true))
    [[missing, *others]] = calibration.apply(np.array([[NO_SCORE, -1e30, 0, 5, 1e30]]))
    assert missing == NO_SCORE
    assert others == sorted(others)
    assert (others[0], others[-1]) == (0, 1)
