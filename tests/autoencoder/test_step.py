import numpy as np
import pytest

from conceptdet.autoencoder.settings import AutoencoderSettings
from conceptdet.autoencoder.step import clean_and_noisy, measure, schedule

PAPER = AutoencoderSettings()


def test_the_loss_is_the_one_worked_by_hand():
    clean = np.zeros((2, 2, 2, 3), np.float32)
    reconstructions = clean.copy()
    reconstructions[0] = 1  # 12 / (2 * 4) = 1.5
    reconstructions[1, 0, 0, 0] = -2  # 4 / 8 = 0.5
    codes = np.float32([[0, 0, 0.25, 0.5], [0, 1000, 2000, 1]])  # 0, and 0.0001 * 3000
    loss, error, zeros = measure(clean, reconstructions, codes, PAPER).tolist()
    assert (loss, error, zeros) == pytest.approx((1.15, 1.0, 3 / 8), rel=1e-6)


@pytest.mark.parametrize(
    ("step", "rate"),
    [(0, 0.001), (49, 0.001), (50, 0.005), (5_139, 0.005), (5_140, 0.001), (10_280, 0.0002)],
)
def test_the_rate_follows_the_papers_schedule(step, rate):
    assert float(schedule(PAPER)(step)) == pytest.approx(rate, rel=1e-5)


def test_pixels_are_scaled_and_each_step_has_its_own_noise():
    pixels = np.tile(np.uint8([0, 128, 255]), (4, 32, 32, 1))
    (clean, noisy), (_, again), (_, later) = (clean_and_noisy(pixels, s, PAPER) for s in (3, 3, 4))
    assert clean[0, 0, 0].tolist() == [-1, 0, 127 / 128]
    assert np.std(np.subtract(noisy, clean)) == pytest.approx(0.05, rel=0.03)
    assert np.array_equal(noisy, again)
    assert not np.array_equal(noisy, later)
