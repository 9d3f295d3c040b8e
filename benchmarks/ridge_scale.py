"""Time and peak memory of fitting and tuning kernel ridge on made-up vectors, in one process.

python -m benchmarks.ridge_scale [IMAGES [CONCEPTS]]      ImageCLEF 2017's size is 164614 20000
"""

import resource
import sys
import time

import numpy as np
from scipy.sparse import csr_array

from benchmarks.timing import processor
from conceptdet.blocks import Blocks, Loop
from conceptdet.scorers.picking import Picking
from conceptdet.scorers.ridge import KernelRidge, RidgeSettings
from conceptdet.scorers.training_set import TrainingSet
from conceptdet.scorers.tuning import Member, fit_members

DIMENSION = 64
CONCEPTS_A_TOPIC = 10


def main(images: int = 16_000, concepts: int = 2000) -> None:
    """An image lies near its topic's centre, and has each of that topic's concepts by a coin."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((concepts // CONCEPTS_A_TOPIC, DIMENSION), np.float32)
    topics = rng.integers(len(centres), size=images)
    vectors = centres[topics] + rng.standard_normal((images, DIMENSION), np.float32) / 2
    rows, places = np.nonzero(rng.random((images, CONCEPTS_A_TOPIC)) < 0.5)
    cells = (rows, topics[rows] * CONCEPTS_A_TOPIC + places)
    labels = csr_array((np.ones(len(rows), np.float32), cells), shape=(images, concepts))
    training = TrainingSet(Blocks.of(vectors), labels, np.arange(images) // 3)

    start = time.process_time()
    member = Member(KernelRidge, RidgeSettings(), training)
    _, decision = fit_members([member], Picking("tuned"), Loop())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{images:,} images, {concepts:,} concepts [{processor()}]: "
        f"{time.process_time() - start:.0f} CPU seconds, {peak:.1f} GiB at the peak, "
        f"expected F1 {decision.expected_f1:.3f}"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
