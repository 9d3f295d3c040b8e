import jax
import numpy as np
import pytest
from scipy.signal import correlate

from conceptdet.autoencoder import layers
from conceptdet.autoencoder.network import kernel_shapes

rng = np.random.default_rng(0)
convolve, convolve_transposed = jax.jit(layers.convolve), jax.jit(layers.convolve_transposed)


def normal(*shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("shape", kernel_shapes((64, 128, 256)))
def test_each_transposed_convolution_is_its_mirrors_adjoint(shape):
    kernel, x, y = normal(*shape), normal(2, 5, 8, shape[2]), normal(2, 5, 8, shape[3])
    forwards = np.vdot(np.float64(convolve(x, kernel)), y)
    backwards = np.vdot(x, np.float64(convolve_transposed(y, kernel)))
    assert backwards == pytest.approx(forwards, rel=1e-4)


@pytest.mark.parametrize("shape", [(7, 7, 3, 5), (7, 7, 5, 3), (3, 3, 3, 3), (3, 3, 4, 2)])
def test_a_convolution_is_scipys_whether_or_not_pixels_are_packed(shape):
    kernel, image = normal(*shape), normal(6, 12, shape[2])
    padded = np.pad(image, [(shape[0] // 2,) * 2] * 2 + [(0, 0)])
    expected = [correlate(padded, kernel[..., out], "valid") for out in range(shape[3])]
    np.testing.assert_allclose(convolve(image[None], kernel)[0], np.dstack(expected), atol=1e-4)


def test_unpooling_restores_the_maxima_and_of_equals_only_the_first():
    maps = np.float32(
        [
            [1, 9, 2, 2, 0, 5],
            [3, 4, 2, 2, 5, 1],
            [0, 1, -4, -3, 1, 2],
            [7, 7, -2, -1, 8, 3],
        ]
    )[None, :, :, None]
    switches = jax.jit(layers.find_switches)(maps)
    pooled = jax.jit(layers.pool)(maps, switches)
    assert pooled[0, :, :, 0].tolist() == [[9, 2, 5], [7, -1, 8]]
    assert jax.jit(layers.unpool)(pooled, switches)[0, :, :, 0].tolist() == [
        [0, 9, 2, 0, 0, 5],
        [0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0],
        [7, 0, 0, -1, 8, 0],
    ]


def test_switches_are_numpys_argmax_for_every_pattern_of_ties():
    windows = np.indices((4, 4, 4, 4), np.float32).reshape(4, -1)
    switches = jax.jit(layers.find_switches)(windows.reshape(1, 2, 2, -1))
    np.testing.assert_array_equal(switches.ravel(), windows.argmax(axis=0))
