"""The trained encoder, applied to images."""

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from conceptdet.autoencoder.network import Autoencoder, scaled
from conceptdet.blocks import Arrays

GPU_BATCH = 32


class Coder:
    def __init__(self, encoder: Arrays) -> None:
        """`encoder` is `Snapshot.encoder()`; its shapes give the architecture."""
        variables = unflatten_dict({k: v for k, v in encoder.items() if "/" in k}, sep="/")
        params = variables["params"]
        kernels = sum(name.startswith("tied_") for name in params)
        channels = tuple(params[f"tied_{i}"]["kernel"].shape[-1] for i in range(0, kernels, 2))
        self._network = Autoencoder(channels, len(params["encoder_code"]["bias"]))
        self._variables = jax.device_put(variables)
        # One shape means one order of summation, so a code does not depend on its batch.
        self._batch = 1 if jax.default_backend() == "cpu" else GPU_BATCH

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """float32 (images, code) from uint8 (images, side, side, 3)."""
        padding = np.zeros((-len(pixels) % self._batch, *pixels.shape[1:]), np.uint8)
        batches = np.concatenate([pixels, padding]).reshape(-1, self._batch, *pixels.shape[1:])
        codes = [_encode(self._network, self._variables, batch) for batch in batches]
        return np.concatenate(jax.device_get(codes))[: len(pixels)]


@jax.jit(static_argnums=0)
def _encode(network: Autoencoder, variables: dict, pixels: jax.Array) -> jax.Array:
    # A GPU would round float32 products to 10 bits, and so disagree with a CPU.
    with jax.default_matmul_precision("highest"):
        (codes, _), _ = network.apply(variables, scaled(pixels), method="encode", mutable=[])
    return codes
