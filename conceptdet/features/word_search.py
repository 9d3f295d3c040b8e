"""The compiled half of the search for a descriptor's word."""

import numpy as np

from conceptdet.compiled import compiled

_GROUP = 32


@compiled
def settle(
    descriptors: np.ndarray, words: np.ndarray, bounds: np.ndarray, nearest: np.ndarray
) -> None:
    """Turn guesses into the `nearest` words, given (descriptors, words) bounds on 2x·w - |w|²."""
    for row in range(len(descriptors)):
        best = guess = nearest[row]
        score = _score(descriptors[row], words[guess])
        for first in range(0, len(words), _GROUP):
            group, floor = bounds[row, first : first + _GROUP], np.float32(score)
            # Most groups hold no rival, which a loop without branches finds out at once.
            rivals = np.int32(0)
            for k in range(len(group)):
                rivals = np.int32(rivals + (group[k] >= floor))
            if not rivals:
                continue
            for k in range(len(group)):
                if group[k] >= floor and first + k != guess:
                    rival = _score(descriptors[row], words[first + k])
                    if rival > score or (rival == score and first + k < best):
                        best, score = first + k, rival
        nearest[row] = best


@compiled(inline="always")
def _score(descriptor: np.ndarray, word: np.ndarray) -> np.int32:
    total = np.int32(0)
    for k in range(len(word)):
        total = np.int32(total + word[k] * np.int16(2 * np.int16(descriptor[k]) - word[k]))
    return total
