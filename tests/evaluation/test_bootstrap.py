import tracemalloc

import numpy as np
import pytest

from conceptdet.evaluation.bootstrap import paired_intervals

DIFFERENCES = np.random.default_rng(0).normal(0.05, 0.2, (1, 400))


def test_the_interval_is_that_of_the_normal_approximation():
    reach = 1.96 * DIFFERENCES.std() / 20
    expected = [DIFFERENCES.mean() - reach, DIFFERENCES.mean() + reach]
    assert paired_intervals(DIFFERENCES)[0] == pytest.approx(expected, abs=0.1 * reach)


def test_copies_within_a_group_do_not_narrow_the_interval():
    copies = paired_intervals(DIFFERENCES.repeat(5, axis=1), np.arange(400).repeat(5))
    assert copies == pytest.approx(paired_intervals(DIFFERENCES))


def test_an_interval_depends_on_the_seed_but_not_on_the_other_runs():
    alone = paired_intervals(DIFFERENCES)
    assert (paired_intervals(np.vstack([-DIFFERENCES, DIFFERENCES]))[1] == alone[0]).all()
    assert (paired_intervals(DIFFERENCES, seed=1) != alone).all()


def test_the_draws_are_never_all_in_memory():
    tracemalloc.start()
    paired_intervals(np.ones((1, 5_000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
