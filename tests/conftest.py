import functools
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", AWS_EC2_METADATA_DISABLED="true")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the reference data is not beside the checkout, in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def spark():
    """One real session for all tests; commands run in this process pick it up."""
    from conceptdet.spark.session import start_session

    session = start_session("local[2]")
    yield session
    session.stop()


@pytest.fixture
def engine(spark, tmp_path):
    from conceptdet.spark.engine import Engine

    with Engine(spark, str(tmp_path / "cache")) as opened:
        yield opened


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """Generated images, laid out like ROCO. Do not change them."""
    from examples.sample import write_sample

    folder = tmp_path_factory.mktemp("sample")
    write_sample(folder, train=80, test=24)
    return folder


@pytest.fixture
def cli(spark, tmp_path, monkeypatch):
    """Run a command in the test's own folder, so with a cache of its own."""
    from tests.commands import run_command

    monkeypatch.chdir(tmp_path)
    return run_command


@pytest.fixture(scope="session")
def trained(spark, sample, tmp_path_factory):
    """The folder of a preset's model on the sample, trained once for all tests."""
    from tests.commands import run_command

    home = tmp_path_factory.mktemp("models")

    @functools.cache
    def model(preset="pknn-cedd", *settings):
        folder = home / "_".join([preset, *settings])
        run_command(
            *("train", "--images", sample / "train", "--labels", sample / "train_concepts.csv"),
            *("--config", preset, "--model", folder, "--names", sample / "names.csv"),
            *("--cache", home / "cache", *(f"--set={setting}" for setting in settings)),
        )
        return folder

    return model
