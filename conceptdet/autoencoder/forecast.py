"""How long a run will take on this CPU, known before anything large is decoded or compiled."""

import time

import jax
import numpy as np

from conceptdet.autoencoder import layers
from conceptdet.autoencoder.network import kernel_shapes
from conceptdet.autoencoder.settings import AutoencoderSettings

_PROBE_PRODUCTS = 2 * 10**9


def products_per_image(settings: AutoencoderSettings) -> int:
    """The multiplications of the convolutions in one pass, less the decoder's compact block."""
    shapes = kernel_shapes(settings.channels)
    sides = [settings.side >> (layer // 2) for layer in range(len(shapes))]
    encoder = [side**2 * int(np.prod(shape)) for side, shape in zip(sides, shapes, strict=True)]
    return sum(encoder) + sum(encoder[:-2])


def seconds_per_step(settings: AutoencoderSettings) -> float:
    """Scaled up from the network's second layer, forwards and backwards, on a few images."""
    shape = kernel_shapes(settings.channels)[1]
    products = settings.side**2 * int(np.prod(shape))
    images = int(np.clip(_PROBE_PRODUCTS // products, 1, settings.batch))
    maps = np.ones((images, settings.side, settings.side, shape[2]), np.float32)
    arguments = jax.device_put((maps, np.ones(shape, np.float32)))
    jax.block_until_ready(_probe(*arguments))
    start = time.perf_counter()
    jax.block_until_ready(_probe(*arguments))
    seconds = time.perf_counter() - start
    return seconds * settings.batch * products_per_image(settings) / (images * products)


def _layer(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    maps = layers.convolve(maps, kernel)
    mean, variance = layers.moments(maps)
    return layers.normalise(maps, mean, variance, scale=variance, offset=mean).sum()


_probe = jax.jit(jax.grad(_layer, argnums=(0, 1)))
