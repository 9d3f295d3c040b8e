"""A random walk with restart over the concepts of an image's neighbours.

W counts the training images that two different concepts share, D holds its column sums, and v is
the PKNN scores. With the chance c of a restart, the walk's fixed point is

    r = (1 - c) W D^-1 r + s v,     s such that r sums to 1,

where s takes in both the restarts and what reaches a concept without edges. Put r = s D x, with
1 for a zero in D. Then (D - (1 - c) W) x = v is symmetric and positive definite, and conjugate
gradients solve it in a fraction of the steps that the walk itself would take.
"""

from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np
from scipy.sparse import csr_array

from conceptdet.compiled import compiled
from conceptdet.scorers.contract import Queries
from conceptdet.scorers.pknn import Pknn, PknnSettings

# Far below float32's step, so that concepts which tie in theory tie in the scores.
_TOLERANCE = 1e-12
# The condition number is below 2 / c, so even the least c allowed needs under 700 steps.
_MOST_STEPS = 1000


class WalkSettings(PknnSettings, frozen=True):
    restart: Annotated[float, msgspec.Meta(ge=0.001, le=1)] = 0.3


class RandomWalk(Pknn[WalkSettings]):
    schema = WalkSettings

    def opinions(self, queries: Queries) -> csr_array:
        votes = super().opinions(queries)
        visits = _walk_each(*_parts(votes), *self._graph, 1 - self.settings.restart)
        return csr_array((visits, votes.indices, votes.indptr), shape=votes.shape)

    @cached_property
    def _graph(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """W with each edge once, in the row of its rarer concept. That keeps every row short:
        a common concept meets nearly all others, but few are commoner."""
        labels = self.training.labels
        shared = (labels.T @ labels).tocoo()
        rank = np.argsort(np.argsort(shared.diagonal(), kind="stable"))
        kept = rank[shared.row] < rank[shared.col]
        edges = (shared.row[kept], shared.col[kept])
        return _parts(csr_array((shared.data[kept], edges), shape=shared.shape))


def _parts(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Unsigned indices spare the kernels a test for negative ones.
    starts, columns = (np.asarray(part, np.uint32) for part in (matrix.indptr, matrix.indices))
    return starts, columns, matrix.data


@compiled
def _walk_each(
    starts: np.ndarray,
    concepts: np.ndarray,
    votes: np.ndarray,
    graph_starts: np.ndarray,
    graph_ends: np.ndarray,
    graph_weights: np.ndarray,
    onward: float,
) -> np.ndarray:
    """r for each query, in the places of its votes."""
    visits = np.empty(len(votes))
    node_of = np.full(len(graph_starts) - 1, -1, np.int32)
    ends, weights = np.empty(len(graph_ends) + 1, np.uint32), np.empty(len(graph_ends) + 1)
    for query in range(len(starts) - 1):
        here = slice(starts[query], starts[query + 1])
        nodes = concepts[here]
        for node in range(len(nodes)):
            node_of[nodes[node]] = node
        firsts, edges = np.zeros(len(nodes) + 1, np.uint32), 0
        for node in range(len(nodes)):
            for at in range(graph_starts[nodes[node]], graph_starts[nodes[node] + 1]):
                # Written always and kept only if it is a node: a branch here is unpredictable.
                end = node_of[graph_ends[at]]
                ends[edges], weights[edges] = end, graph_weights[at]
                edges += end >= 0
            firsts[node + 1] = edges
        for concept in nodes:
            node_of[concept] = -1
        _fixed_point(firsts, ends, weights, votes[here], onward, visits[here])
    return visits


@compiled
def _fixed_point(
    firsts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    v: np.ndarray,
    onward: float,
    r: np.ndarray,
) -> None:
    """Conjugate gradients, with D as the preconditioner."""
    nodes = len(v)
    degrees, x, residual = np.ones(nodes), np.zeros(nodes), v.copy()
    direction, image = np.zeros(nodes), np.empty(nodes)
    _spread(firsts, ends, weights, degrees, image)
    error = 0.0
    for node in range(nodes):
        degrees[node] = max(image[node], 1.0)
        direction[node] = v[node] / degrees[node]
        error += v[node] * direction[node]
    enough = error * _TOLERANCE**2
    for _ in range(_MOST_STEPS):
        if error <= enough:
            break
        _spread(firsts, ends, weights, direction, image)
        curvature = 0.0
        for node in range(nodes):
            image[node] = degrees[node] * direction[node] - onward * image[node]
            curvature += direction[node] * image[node]
        step, previous, error = error / curvature, error, 0.0
        for node in range(nodes):
            x[node] += step * direction[node]
            residual[node] -= step * image[node]
            error += residual[node] ** 2 / degrees[node]
        for node in range(nodes):
            direction[node] = residual[node] / degrees[node] + error / previous * direction[node]
    total = 0.0
    for node in range(nodes):
        total += degrees[node] * x[node]
    for node in range(nodes):
        r[node] = degrees[node] * x[node] / total


@compiled
def _spread(
    firsts: np.ndarray, ends: np.ndarray, weights: np.ndarray, x: np.ndarray, out: np.ndarray
) -> None:
    """out = W x, from each edge listed once."""
    out[:] = 0
    for node in range(len(x)):
        gathered, own = 0.0, x[node]
        for at in range(firsts[node], firsts[node + 1]):
            gathered += weights[at] * x[ends[at]]
            out[ends[at]] += weights[at] * own
        out[node] += gathered
