"""The operations on maps (images, height, width, channels), each beside its mirror.

`convolve_transposed` is the adjoint of `convolve`, and `unpool` that of `pool` for given switches:
<f(x), y> = <x, f'(y)>.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

EPSILON = 1e-5
PACK = 4
"""Three channels leave most of a matrix unit idle, so convolutions to or from colours take this
many pixels of a row as one. That moves no data, and saves a fifth of a step on a GPU."""


def convolve(maps: Array, kernel: Array) -> Array:
    """`kernel` is (size, size, in, out) with an odd size; the borders are padded with zeros."""
    if min(kernel.shape[2:]) == 3:
        images, height, width, _ = maps.shape
        packed = maps.reshape(images, height, width // PACK, -1)
        return _convolve(packed, _banded(kernel)).reshape(images, height, width, -1)
    return _convolve(maps, kernel)


def convolve_transposed(maps: Array, kernel: Array) -> Array:
    return convolve(maps, kernel[::-1, ::-1].swapaxes(2, 3))


def _convolve(maps: Array, kernel: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        maps, kernel.astype(maps.dtype), (1, 1), "SAME", dimension_numbers=layout
    )


def _banded(kernel: Array) -> Array:
    """The same convolution on packed pixels: a copy of the kernel, shifted, for each output."""
    height, width, inputs, outputs = kernel.shape
    reach = -(-(width // 2) // PACK)
    span = 2 * reach + 1
    first = reach * PACK - width // 2
    shifted = [
        jnp.pad(kernel, ((0, 0), (before, span * PACK - width - before), (0, 0), (0, 0)))
        for before in range(first, first + PACK)
    ]
    return jnp.stack(shifted, axis=3).reshape(height, span, PACK * inputs, PACK * outputs)


def find_switches(maps: Array) -> Array:
    """int8: which of each 2x2 window's values is the largest, row by row; of equals the first."""
    a, b, c, d = _corners(maps)
    top, bottom = (b > a).astype(jnp.int8), 2 + (d > c).astype(jnp.int8)
    return jnp.where(jnp.maximum(c, d) > jnp.maximum(a, b), bottom, top)


@jax.custom_vjp
def pool(maps: Array, switches: Array) -> Array:
    """The value of each 2x2 window that its switch names."""
    a, b, c, d = _corners(maps)
    return jnp.where(switches < 2, jnp.where(switches == 0, a, b), jnp.where(switches == 2, c, d))


@jax.custom_vjp
def unpool(maps: Array, switches: Array) -> Array:
    """Each value where its switch says in a 2x2 window of zeros."""
    images, height, width, channels = maps.shape
    positions = np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)
    windows = jnp.where(switches[:, :, None, :, None] == positions, maps[:, :, None, :, None], 0)
    return windows.reshape(images, 2 * height, 2 * width, channels)


# Each is the other's gradient, in one pass; differentiating the slices would take four.
pool.defvjp(lambda x, at: (pool(x, at), at), lambda at, grad: (unpool(grad, at), None))
unpool.defvjp(lambda x, at: (unpool(x, at), at), lambda at, grad: (pool(grad, at), None))


def _corners(maps: Array) -> list[Array]:
    images, height, width, channels = maps.shape
    windows = maps.reshape(images, height // 2, 2, width // 2, 2, channels)
    return [windows[:, :, row, :, column] for row in (0, 1) for column in (0, 1)]


def moments(maps: Array, areas: np.ndarray | None = None) -> tuple[Array, Array]:
    """Each channel's mean and variance, where a position stands for `areas` (height, width)."""
    values = widened(maps)
    if areas is None:
        # One pass, as the map is large. A compact one varies too little about its mean for that.
        mean = values.mean((0, 1, 2))
        return mean, jnp.maximum((values**2).mean((0, 1, 2)) - mean**2, 0)
    weights = (areas / areas.mean())[:, :, None]
    mean = (values * weights).mean((0, 1, 2))
    return mean, ((values - mean) ** 2 * weights).mean((0, 1, 2))


def widened(maps: Array) -> Array:
    """In float32 at least, as sums need."""
    return maps.astype(jnp.promote_types(maps.dtype, jnp.float32))


def normalise(maps: Array, mean: Array, variance: Array, scale: Array, offset: Array) -> Array:
    """Batch norm and ReLU."""
    gain = scale * lax.rsqrt(variance + EPSILON)
    return jax.nn.relu(((maps - mean) * gain + offset).astype(maps.dtype))
