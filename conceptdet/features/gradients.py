"""Dense SIFT descriptors with a flat window, as VLFeat's fast mode defines them.

A pixel's gradient, by central differences, has a length m and an angle t in eighths of a turn. It
gives m · max(0, 1 - |t - o|) to each orientation o. A cell of size s centred on (y, x) sums these
under the tent (1 - |dy|/s)(1 - |dx|/s), the border pixels standing for those beyond them.

A descriptor is 4 x 4 cells, s apart. SIFT's Gaussian window, of deviation 2s, is flattened to its
mean over each cell, so a cell is the same in all 16 descriptors that hold it and is computed once.
The descriptor is scaled to length 1 and capped at 0.2; then scaled to length 1 again, or for
RootSIFT scaled to sum 1 and square-rooted. It is stored as bytes, 255 standing for 1.

No sum of floats is reordered, so the bytes are the same on every processor.
"""

from functools import cache
from math import gcd

import numpy as np

from conceptdet.compiled import compiled

f32 = np.float32


def dense_descriptors(grey: np.ndarray, step: int, cell: int, root: bool) -> np.ndarray:
    """uint8 (descriptors, 128), row by row over a uint8 image of sides over `3 * cell`."""
    height, width = grey.shape
    pitch = gcd(step, cell)
    down, across = _tents(height, cell, pitch), _tents(width, cell, pitch)
    strips = np.zeros((len(down), 8, width), f32)
    _pool_down(_bordered(grey), down, cell, pitch, strips, np.empty((2, width), f32))
    cells = np.zeros((len(across), len(down) * 8), f32)
    _pool_across(np.ascontiguousarray(strips.reshape(-1, width).T), across, cell, pitch, cells)
    cells = np.ascontiguousarray(cells.reshape(len(across), len(down), 8).swapaxes(0, 1))

    rows, columns = ((side - 1 - 3 * cell) // step + 1 for side in grey.shape)
    descriptors = np.empty((rows, columns, 128), np.uint8)
    _assemble(cells, _window(cell), step // pitch, cell // pitch, root, descriptors)
    return descriptors.reshape(-1, 128)


def _bordered(grey: np.ndarray) -> np.ndarray:
    """With a border that continues the slope, so that central differences are one-sided there."""
    image = np.zeros((grey.shape[0] + 2, grey.shape[1] + 2), np.int16)
    image[1:-1, 1:-1] = grey
    for lines in (image, image.T):
        lines[0] = 2 * lines[1] - lines[2]
        lines[-1] = 2 * lines[-2] - lines[-3]
    return image


@cache
def _tents(length: int, cell: int, pitch: int) -> np.ndarray:
    """(cells, length): each pixel's weight in the cells centred on every `pitch`-th one."""
    centres, reach = np.arange(0, length, pitch)[:, None], np.arange(1 - cell, cell)
    weights = np.zeros((len(centres), length), f32)
    pixels = np.clip(centres + reach, 0, length - 1)
    np.add.at(weights, (centres // pitch, pixels), cell - np.abs(reach))
    return weights


@cache
def _window(cell: int) -> np.ndarray:
    """(4, 4): the Gaussian's mean over each cell."""
    offsets = np.arange(1 - cell, cell) / cell - (np.arange(4)[:, None] - 1.5)
    means = np.exp(-np.square(offsets / 2) / 2).mean(axis=1)
    return np.outer(means, means).astype(f32)


@compiled
def _pool_down(
    image: np.ndarray,
    tents: np.ndarray,
    cell: int,
    pitch: int,
    strips: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add each row's oriented gradients to the (cell rows, 8, width) strips that it lies in."""
    width = strips.shape[2]
    length, angle = scratch[0], scratch[1]
    for y in range(len(image) - 2):
        for x in range(width):
            dx = f32(image[y + 1, x + 2]) - f32(image[y + 1, x])
            dy = f32(image[y + 2, x + 1]) - f32(image[y, x + 1])
            length[x] = np.sqrt(dx * dx + dy * dy)
            # A cubic in r gives the angle from the quadrant's diagonal to within 0.007 radians.
            r = (abs(dy) - abs(dx)) / (abs(dy) + abs(dx) + f32(1e-9))
            t = f32(1) + r * (f32(1.2318) - f32(0.2318) * r * r)
            t = f32(4) - t if dx < 0 else t
            angle[x] = f32(8) - t if dy < 0 else t
        for row in range(max(0, (y - cell) // pitch + 1), (y + cell - 1) // pitch + 1):
            if row < len(strips):
                weight = tents[row, y]
                for o in range(8):
                    strip = strips[row, o]
                    for x in range(width):
                        # 3 short of 4 eighths away from the opposite direction is 1 from this one.
                        near = abs(abs(angle[x] - f32(o)) - f32(4)) - f32(3)
                        strip[x] += weight * length[x] * (near if near > 0 else f32(0))


@compiled
def _pool_across(
    columns: np.ndarray, tents: np.ndarray, cell: int, pitch: int, cells: np.ndarray
) -> None:
    """`cells = tents @ columns`, in a fixed order and without the zeros."""
    for i in range(len(cells)):
        for x in range(max(0, i * pitch - cell + 1), min(len(columns), i * pitch + cell)):
            weight = tents[i, x]
            for j in range(cells.shape[1]):
                cells[i, j] += weight * columns[x, j]


@compiled
def _assemble(
    cells: np.ndarray, window: np.ndarray, step: int, spacing: int, root: bool, out: np.ndarray
) -> None:
    energy = np.zeros(cells.shape[:2], f32)
    for y in range(cells.shape[0]):
        for x in range(cells.shape[1]):
            for o in range(8):
                energy[y, x] += cells[y, x, o] * cells[y, x, o]
    mass = np.empty(128, np.int32)
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            square = f32(1e-9)
            for i in range(4):
                for j in range(4):
                    y, x = row * step + i * spacing, column * step + j * spacing
                    square += window[i, j] * window[i, j] * energy[y, x]
            # In whole numbers, 2048 at the cap, so that the next sum may be taken in any order.
            scale = f32(2048 / 0.2) / np.sqrt(square)
            for i in range(4):
                for j in range(4):
                    y, x = row * step + i * spacing, column * step + j * spacing
                    factor = scale * window[i, j]
                    for o in range(8):
                        mass[32 * i + 8 * j + o] = np.int32(min(factor * cells[y, x, o], f32(2048)))
            total = np.int32(0)
            for k in range(128):
                mass[k] = mass[k] if root else mass[k] * mass[k]
                total = np.int32(total + mass[k])
            unit = f32(255 * 255) / f32(total + (total == 0))
            for k in range(128):
                out[row, column, k] = np.int32(np.sqrt(f32(mass[k]) * unit) + f32(0.5))
