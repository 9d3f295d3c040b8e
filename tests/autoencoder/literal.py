"""The paper's network word for word in float32, on the same parameters as `Autoencoder`."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax

LAYOUT = ("NHWC", "HWIO", "NHWC")


def convolve(maps, kernel):
    return lax.conv_general_dilated(maps, kernel, (1, 1), "SAME", dimension_numbers=LAYOUT)


def convolve_transposed(maps, kernel):
    return lax.conv_transpose(
        maps, kernel, (1, 1), "SAME", dimension_numbers=LAYOUT, transpose_kernel=True
    )


def pool(maps):
    """The maxima, and a one-hot of where in its window each was."""
    n, h, w, c = maps.shape
    windows = maps.reshape(n, h // 2, 2, w // 2, 2, c).transpose(0, 1, 3, 2, 4, 5)
    windows = windows.reshape(n, h // 2, w // 2, 4, c)
    switches = jax.nn.one_hot(windows.argmax(axis=3), 4, axis=3)
    return (windows * switches).sum(axis=3), switches


def unpool(maps, switches):
    n, h, w, c = maps.shape
    windows = (maps[:, :, :, None] * switches).reshape(n, h, w, 2, 2, c)
    return windows.transpose(0, 1, 3, 2, 4, 5).reshape(n, 2 * h, 2 * w, c)


def forward(params, statistics, images, mirrors=None):
    """`mirrors` holds the decoder's kernels, if they are to be untied."""
    mirrors = mirrors or params
    layers = sum(name.startswith("tied_") for name in params)
    updated = {}

    def norm_relu(maps, name):
        batch = {"mean": maps.mean((0, 1, 2)), "variance": maps.var((0, 1, 2))}
        updated[name] = {key: 0.95 * statistics[name][key] + 0.05 * batch[key] for key in batch}
        normal = (maps - batch["mean"]) / jnp.sqrt(batch["variance"] + 1e-5)
        return jax.nn.relu(normal * params[name]["scale"] + params[name]["offset"])

    maps, switches = images, {}
    for layer in range(layers):
        maps = norm_relu(convolve(maps, params[f"tied_{layer}"]["kernel"]), f"encoder_norm_{layer}")
        if layer % 2 and layer < layers - 1:
            maps, switches[layer] = pool(maps)
    # A 1x1 convolution is a matrix product at every position.
    maps = maps @ params["encoder_code"]["kernel"] + params["encoder_code"]["bias"]
    codes = jax.nn.relu(maps.mean((1, 2)))

    maps = jnp.broadcast_to(codes[:, None, None], maps.shape)
    maps = maps @ params["decoder_code"]["kernel"]
    for layer in reversed(range(layers)):
        maps = norm_relu(maps, f"decoder_norm_{layer}")
        if layer in switches:
            maps = unpool(maps, switches[layer])
        maps = convolve_transposed(maps, mirrors[f"tied_{layer}"]["kernel"])
    return (maps + params["decoder_bias"], codes), {"statistics": updated}


@dataclass(frozen=True)
class LiteralAutoencoder:
    """Stands in for `Autoencoder` in a step of training."""

    def apply(self, variables, images, mutable):
        return forward(variables["params"], variables["statistics"], images)
