import subprocess
import sys

import jax
import numpy as np
import pytest
from flax.traverse_util import unflatten_dict

from conceptdet.autoencoder import WEIGHTS_FILE
from conceptdet.autoencoder.network import Autoencoder
from conceptdet.autoencoder.training import Training
from conceptdet.errors import InputError
from conceptdet.features.autoencoder import AutoencoderCode, CodeSettings
from conceptdet.images.picture import Picture
from conceptdet.storage.weights import checkpoint_reader
from tests.autoencoder.tiny import TINY, pictures, run_until, spooled


@pytest.fixture(scope="module")
def run():
    return run_until(Training(TINY, spooled(pictures())), 20)


@pytest.fixture
def feature(run):
    files = {WEIGHTS_FILE: run.to_bytes()}
    return AutoencoderCode(CodeSettings(), AutoencoderCode.read_weights(CodeSettings(), files.get))


def test_the_vector_is_the_trained_networks_code_of_the_whole_picture(run, feature):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16), np.uint8)
    images = np.dstack([pixels / 128 - 1] * 3)[None]
    network = jax.jit(Autoencoder(TINY.channels, TINY.code).apply)
    _, expected = network(unflatten_dict(run.without_optimiser().arrays, sep="/"), images)
    vectors = feature.describe([Picture(pixels.repeat(2, 0).repeat(2, 1))])
    assert vectors.dtype == np.float32
    assert vectors.any()
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_a_code_does_not_depend_on_its_batch(feature):
    some = pictures(35)
    together = feature.describe(some)
    assert len(np.unique(together, axis=0)) == 35
    np.testing.assert_array_equal(feature.describe(some[::-1])[::-1], together)
    np.testing.assert_array_equal(feature.describe(some[33:34]), together[33:34])


def test_a_gpus_padded_batches_give_the_same_codes(feature, monkeypatch):
    expected = feature.describe(pictures(35))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    padding = AutoencoderCode(feature.settings, feature.state)
    np.testing.assert_allclose(padding.describe(pictures(35)), expected, atol=1e-5)


def test_a_model_carries_the_encoder_alone(feature):
    assert not [name for name in feature.state if "decoder" in name or "adam" in name]


def test_a_folder_without_a_finished_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="run that command again to finish it"):
        AutoencoderCode.read_weights(CodeSettings(), checkpoint_reader(str(tmp_path), "weights"))


def test_importing_the_feature_does_not_import_jax():
    script = "import sys, conceptdet.features.autoencoder; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
