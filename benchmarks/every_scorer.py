"""Kernel ridge and PKNN beside what scikit-learn offers for them, small and large, on one core.

The vectors are made up. The perceptrons have `benchmarks.perceptrons`, and the search and the walk
at the task's size `benchmarks.neighbours`. scikit-learn is given one penalty and no tuning, and
works in float32; so does not give the same scores whatever the batch, as conceptdet must.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_array, diags_array
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline

from benchmarks.bags import zipf_labels
from benchmarks.timing import race_on_one_core, show
from conceptdet.blocks import Blocks, Loop
from conceptdet.scorers.contract import Queries
from conceptdet.scorers.pknn import PknnSettings
from conceptdet.scorers.registry import scorer_class
from conceptdet.scorers.ridge import RidgeSettings
from conceptdet.scorers.training_set import Space, TrainingSet

SIZES = {1000: 100, 20_000: 2000}
"""Training images, and their concepts."""
WIDTH, QUERIES = 768, 1000


def ours(name: str, training: TrainingSet, queries: np.ndarray) -> np.ndarray:
    kind = scorer_class(name)
    state = kind.fit(kind.schema(), training, Loop())
    return kind(kind.schema(), state, training).score(Queries(queries))


def nystroem_ridge(vectors: np.ndarray, labels: csr_array, queries: np.ndarray) -> np.ndarray:
    landmarks = min(RidgeSettings().landmarks, len(vectors))
    pipeline = make_pipeline(Nystroem(gamma=1, n_components=landmarks, random_state=0), Ridge())
    return pipeline.fit(vectors, labels.toarray()).predict(queries)


def neighbours_votes(vectors: np.ndarray, labels: csr_array, queries: np.ndarray) -> np.ndarray:
    search = NearestNeighbors(n_neighbors=PknnSettings().k, algorithm="brute").fit(vectors)
    votes = diags_array(1 / labels.sum(axis=1)) @ labels
    return (search.kneighbors_graph(queries) @ votes).toarray()


def main() -> None:
    rng = np.random.default_rng(0)
    for images, concepts in SIZES.items():
        latent = rng.standard_normal((images + QUERIES, 64), np.float32)
        points = Space().embed(latent @ rng.standard_normal((64, WIDTH), np.float32))
        vectors, queries, labels = (
            points[:images],
            points[images:],
            zipf_labels(images, concepts, rng),
        )
        training = TrainingSet(Blocks.of(vectors), labels, np.arange(images))
        for name, peer in {"ridge": nystroem_ridge, "pknn": neighbours_votes}.items():
            ours(name, training.subset(np.arange(200)), queries[:1])
            sides = {
                "conceptdet": partial(ours, name, training, queries),
                "scikit-learn": partial(peer, vectors, labels, queries),
            }
            title = f"{name}: {images:,} x {WIDTH}, {concepts:,} concepts, {QUERIES:,} queries"
            show(title, race_on_one_core(sides, 1 if images > 1000 else 3))


if __name__ == "__main__":
    main()
