"""DINOv2, a vision transformer, in Flax.

    tokens = [class token, registers, patches E + positions]
    tokens += attention(norm(tokens));  tokens += mlp(norm(tokens))      once for each block

Each stage is compiled by itself. The blocks are alike, so one compilation serves them all, and the
first image takes a second instead of ten.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax.traverse_util import unflatten_dict

from conceptdet.blocks import Arrays
from conceptdet.encoder.positions import resample_grid

Params = dict[str, Any]

CPU_BATCH = 4
GPU_BATCH = 64


class Block(nn.Module):
    heads: int
    hidden: int
    is_gated: bool
    epsilon: float

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        images, count, width = tokens.shape
        rows = tokens.reshape(-1, width)

        normed = nn.LayerNorm(self.epsilon, use_fast_variance=False, name="norm1")(rows)
        qkv = nn.Dense(3 * width, name="qkv")(normed).reshape(images, count, 3, self.heads, -1)
        query, key, value = qkv.transpose(2, 0, 3, 1, 4)
        attention = nn.softmax(query @ key.mT * query.shape[-1] ** -0.5)
        attended = (attention @ value).transpose(0, 2, 1, 3).reshape(rows.shape)
        rows += nn.Dense(width, name="mix")(attended)

        normed = nn.LayerNorm(self.epsilon, use_fast_variance=False, name="norm2")(rows)
        wide = nn.Dense(self.hidden * (1 + self.is_gated), name="widen")(normed)
        if self.is_gated:
            wide = nn.silu(wide[:, : self.hidden]) * wide[:, self.hidden :]
        else:
            wide = wide * (0.5 + 0.5 * jax.lax.erf(wide * 0.5**0.5))
        rows += nn.Dense(width, name="narrow")(wide)
        return rows.reshape(tokens.shape)


class Transformer:
    """A checkpoint's network for square images of one size, on JAX's default device."""

    def __init__(self, checkpoint: Arrays, side: int, taps: Sequence[int]) -> None:
        """`taps` are the blocks whose tokens are pooled, counted from 1."""
        params = unflatten_dict(checkpoint, sep="/")
        blocks = [params["blocks"][str(number)] for number in range(max(taps))]
        hidden = len(blocks[0]["narrow"]["kernel"])
        is_gated = len(blocks[0]["widen"]["bias"]) == 2 * hidden
        self._block = Block(params["heads"].item(), hidden, is_gated, params["epsilon"].item())
        self._leading = len(params["leading"])

        stem = {key: params[key] for key in ("mean", "std", "leading", "patch")}
        grid = side // len(params["patch"]["kernel"])
        stem["positions"] = resample_grid(params["positions"], grid, antialias=self._leading > 1)
        # The final norm's scale and bias were learnt for the last block's tokens alone.
        plain = {key: np.full_like(v, key == "scale") for key, v in params["norm"].items()}
        norms = {tap: params["norm"] if tap == len(params["blocks"]) else plain for tap in taps}
        self._stem, self._blocks, self._norms = jax.device_put((stem, blocks, norms))
        # One shape means one order of summation, so a vector does not depend on its batch.
        self._batch = CPU_BATCH if jax.default_backend() == "cpu" else GPU_BATCH

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """From uint8 (images, side, side, channels) to float32 (images, taps, 3, width): each
        tap's class token, and the mean and the standard deviation of its patch tokens."""
        padding = np.zeros((-len(pixels) % self._batch, *pixels.shape[1:]), np.uint8)
        batches = np.concatenate([pixels, padding]).reshape(-1, self._batch, *pixels.shape[1:])
        pooled = jax.device_get([self._pooled(batch) for batch in batches])
        return np.concatenate([np.stack(taps, axis=1) for taps in pooled])[: len(pixels)]

    def _pooled(self, pixels: np.ndarray) -> list[jax.Array]:
        tokens, pooled = _embed(self._stem, pixels), []
        for number, params in enumerate(self._blocks, 1):
            tokens = _apply(self._block, params, tokens)
            if number in self._norms:
                pooled.append(
                    _pool(self._block.epsilon, self._leading, self._norms[number], tokens)
                )
        return pooled


@jax.jit
def _embed(stem: Params, pixels: jax.Array) -> jax.Array:
    (images, side, _, channels), kernel = pixels.shape, stem["patch"]["kernel"]
    step, width = len(kernel), kernel.shape[-1]
    values = (pixels / 255 - stem["mean"]) / stem["std"]
    patches = values.reshape(images, side // step, step, side // step, step, channels)
    patches = patches.swapaxes(2, 3).reshape(images, (side // step) ** 2, -1)
    tokens = patches @ kernel.reshape(-1, width) + stem["patch"]["bias"]
    tokens += stem["positions"].reshape(-1, width)
    return jnp.concatenate([jnp.tile(stem["leading"], (images, 1, 1)), tokens], axis=1)


@jax.jit(static_argnums=0)
def _apply(block: Block, params: Params, tokens: jax.Array) -> Any:
    return block.apply({"params": params}, tokens)


@jax.jit(static_argnums=(0, 1))
def _pool(epsilon: float, leading: int, norm: Params, tokens: jax.Array) -> jax.Array:
    normed: Any = nn.LayerNorm(epsilon, use_fast_variance=False).apply({"params": norm}, tokens)
    patches = normed[:, leading:]
    return jnp.stack([normed[:, 0], patches.mean(axis=1), patches.std(axis=1)], axis=1)
