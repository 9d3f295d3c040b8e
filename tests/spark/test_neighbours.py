import numpy as np
import pytest

from conceptdet.blocks import Blocks
from conceptdet.scorers.neighbours import Reference
from conceptdet.scorers.training_set import Space
from conceptdet.spark.neighbours import neighbours_of


@pytest.mark.parametrize(("partitions", "block_rows"), [(1, 200), (2, 200), (7, 33)])
def test_the_join_equals_brute_force(engine, partitions, block_rows):
    rng = np.random.default_rng(0)
    queries, stored = rng.random((20, 16), np.float32), rng.random((200, 16), np.float32)
    rows = [(str(number), vector.tolist()) for number, vector in enumerate(queries)]
    frame = engine.spark.createDataFrame(rows, "id string, vector array<float>")
    reference = Reference(Blocks.of(stored, block_rows), Space())
    ids = [f"r{number}" for number in range(200)]
    joined = neighbours_of(engine, frame.repartition(partitions), reference, ids, 5).collect()
    cosines = queries.astype(float) @ stored.T / np.linalg.norm(stored.astype(float), axis=1)
    expected = {str(q): [ids[r] for r in np.argsort(-row)[:5]] for q, row in enumerate(cosines)}
    assert {row.id: row.neighbours for row in joined} == expected
