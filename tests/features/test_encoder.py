import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from conceptdet.features.encoder import Encoder, EncoderSettings
from conceptdet.images.picture import Picture
from conceptdet.storage.arrays import pack_arrays
from tests.encoder import tiny

SIDE = tiny.PATCH * tiny.GRID
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def encoder(files=None, **changes):
    settings = EncoderSettings(**{"size": SIDE, "crops": (1.0,), "depths": (0.5, 1.0), **changes})
    read = tiny.reader(files or tiny.files(tiny.tensors()))
    return Encoder(settings, Encoder.read_weights(settings, read))


def noise(*shape, seed=0):
    return Picture(np.random.default_rng(seed).integers(0, 256, shape, np.uint8))


def plain_vector(weights, pictures, image_mean, image_std):
    views = []
    for pixels in pictures:
        tokens = tiny.plain_tokens(weights, (pixels / 255 - image_mean) / image_std)
        taps = [(tap[0], tap[-(tiny.GRID**2) :]) for tap in (tokens[1], tokens[3])]
        views.append([[first, patches.mean(0), patches.std(0)] for first, patches in taps])
    parts = np.mean(views, axis=0)
    return (parts / np.linalg.norm(parts, axis=-1, keepdims=True)).ravel()


@pytest.mark.parametrize(
    ("kind", "preprocessing"),
    [
        ({}, {}),
        ({"registers": 2, "gated": True}, {"image_mean": [0.5, 0.4, 0.3], "image_std": 0.25}),
        ({"channels": 1}, {"image_mean": [0.5], "image_std": [0.3]}),
    ],
)
def test_each_kind_of_checkpoint_matches_a_plain_transformer(kind, preprocessing):
    weights, picture = tiny.tensors(**kind), noise(SIDE, SIDE, 3)
    pixels = picture.grey[..., None] if "channels" in kind else picture.rgb
    [found] = encoder(tiny.files(weights, **preprocessing)).describe([picture])
    assert found.dtype == np.float32
    expected = plain_vector(weights, [pixels], **(preprocessing or IMAGENET))
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_crops_are_taken_from_the_middle_and_averaged():
    picture = noise(2 * SIDE, 2 * SIDE, 3)
    views = [picture.resized(SIDE, SIDE).rgb, picture.rgb[14:42, 14:42]]
    [found] = encoder(crops=(1.0, 0.49)).describe([picture])
    np.testing.assert_allclose(found, plain_vector(tiny.tensors(), views, **IMAGENET), atol=2e-5)


def test_a_vector_is_the_same_alone_in_any_batch_and_after_a_save_and_a_load():
    shapes = [(1, 1), (3, 500, 3), (90, 40), (SIDE, SIDE, 3), (300, 200, 3), (2, 2), (50, 50)]
    pictures = [noise(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    feature = encoder(crops=(0.75,))
    together = feature.describe(pictures)
    assert np.isfinite(together).all()
    np.testing.assert_array_equal(feature.describe(pictures[::-1])[::-1], together)
    loaded = Encoder(feature.settings, safetensors.numpy.load(pack_arrays(feature.state)))
    np.testing.assert_array_equal([loaded.describe([one])[0] for one in pictures], together)
    assert loaded.fingerprint == feature.fingerprint


def test_the_size_is_rounded_to_whole_patches_and_shallow_depths_leave_out_later_blocks():
    picture = noise(60, 60)
    shallow = encoder(size=SIDE + 2, depths=(0.5,)).describe([picture])
    np.testing.assert_array_equal(shallow, encoder().describe([picture])[:, : 3 * tiny.WIDTH])


def test_the_fingerprint_follows_the_weights_and_settings_but_not_where_they_came_from():
    usual = encoder().fingerprint
    assert encoder(weights="/elsewhere").fingerprint == usual
    assert encoder(tiny.files(tiny.tensors(seed=1))).fingerprint != usual
    assert encoder(tiny.files(tiny.tensors(), image_std=0.5)).fingerprint != usual
    assert encoder(crops=(0.9,)).fingerprint != usual


def test_importing_the_feature_does_not_import_jax():
    check = "import sys, conceptdet.features.encoder; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
