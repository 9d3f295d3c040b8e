"""How alike two vectors are, exactly: in float64, with every sum in one fixed order.

    cosine                    u.v / sqrt(u.u v.v)
    cosine of histograms      the same for sqrt(u) and sqrt(v)
    Tanimoto                  a.b / (a.a + b.b - a.b),  a = u / sum(u),  b = v / sum(v)

A zero vector has similarity 0 with all others, except that Tanimoto gives two of them 1.
Tanimoto is multiplied out by the sums, so for small integers only its one division rounds,
and equal similarities come out equal.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from conceptdet.compiled import compiled
from conceptdet.scorers.training_set import Space


@dataclass(frozen=True)
class Sizes:
    """What a similarity needs of each vector alone: (vectors,) float64."""

    squares: np.ndarray
    """u.u"""
    divisors: np.ndarray
    """What brings u to its unit: the sum for Tanimoto, the length for cosine, 1 for zeros."""

    @classmethod
    def of(cls, vectors: np.ndarray, space: Space) -> Self:
        squares = _squares(read_only(vectors), space.takes_roots)
        if space.metric == "tanimoto":
            divisors = vectors.sum(axis=1, dtype=np.float64)
        else:
            divisors = np.sqrt(squares)
        return cls(squares, np.where(divisors > 0, divisors, 1.0))

    def __getitem__(self, rows: np.ndarray | slice) -> "Sizes":
        return Sizes(self.squares[rows], self.divisors[rows])


def dots(
    left: np.ndarray, i: np.ndarray, right: np.ndarray, j: np.ndarray, space: Space
) -> np.ndarray:
    """u.v for each pair of rows u = left[i], v = right[j]."""
    return _dots(read_only(left), i, read_only(right), j, space.takes_roots)


def similarities(uv: np.ndarray, u: Sizes, v: Sizes, space: Space) -> np.ndarray:
    """The similarity of each pair, from its dot product and its two vectors' sizes."""
    if space.metric == "tanimoto":
        shared = uv * u.divisors * v.divisors
        whole = u.squares * v.divisors**2 + v.squares * u.divisors**2 - shared
        return np.divide(shared, whole, out=np.ones_like(uv), where=whole > 0)
    lengths = np.sqrt(u.squares * v.squares)
    return np.divide(uv, lengths, out=np.zeros_like(uv), where=lengths > 0)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view of the same numba type as a stored block, so that a kernel is compiled just once."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@compiled
def _dots(
    left: np.ndarray, i: np.ndarray, right: np.ndarray, j: np.ndarray, roots: bool
) -> np.ndarray:
    found, terms = np.empty(len(i)), np.empty(left.shape[1])
    for pair in range(len(i)):
        found[pair] = _dot(left[i[pair]], right[j[pair]], roots, terms)
    return found


@compiled
def _squares(vectors: np.ndarray, roots: bool) -> np.ndarray:
    found, terms = np.empty(len(vectors)), np.empty(vectors.shape[1])
    for row in range(len(vectors)):
        found[row] = _dot(vectors[row], vectors[row], roots, terms)
    return found


@compiled
def _dot(u: np.ndarray, v: np.ndarray, roots: bool, terms: np.ndarray) -> float:
    count = len(terms)
    for at in range(count):
        product = np.float64(u[at]) * np.float64(v[at])
        terms[at] = np.sqrt(product) if roots else product
    # Folding the upper half onto the lower vectorises, yet its order is the same on any processor.
    while count > 1:
        upper = terms[(count + 1) // 2 : count]
        for at in range(len(upper)):
            terms[at] += upper[at]
        count -= len(upper)
    return terms[0]
