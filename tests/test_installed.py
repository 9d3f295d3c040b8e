"""The package as users get it: built into a wheel from the repository's URL, without the lock."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conceptdet.spark.jvm import java_command

CHECKOUT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    home = tmp_path_factory.mktemp("installed")
    uv = shutil.which("uv", path=CHECKOUT / ".tools/uv/bin") or "uv"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, home / "env"], check=True)
    install = [uv, "pip", "install", "--quiet", "--python", home / "env/bin/python"]
    subprocess.run([*install, f"conceptdet @ git+{CHECKOUT.as_uri()}"], cwd=home, check=True)
    java_command()  # Sets JAVA_HOME if Java lives in the checkout.
    inherited = {name: value for name, value in os.environ.items() if "PYSPARK" not in name}

    def run(*arguments, **variables):
        command = [home / "env/bin/conceptdet", *arguments]
        environment = inherited | variables
        return subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)

    yield run
    shutil.rmtree(home)


def test_the_three_commands_run_by_their_full_path_without_sparks_noise(installed, sample):
    labelled = ["--images", sample / "train", "--labels", sample / "train_concepts.csv"]
    steps = [
        installed("train", *labelled, "--config", "pknn-dsift", "--set", "k=5", "--model", "m"),
        installed("predict", "--images", sample / "test", "--model", "m", "--out", "run.csv"),
        installed(
            "evaluate", "--truth", sample / "test_concepts.csv", "--run", "run.csv", "--json"
        ),
    ]
    assert [step.returncode for step in steps] == [0, 0, 0], [step.stderr for step in steps]
    assert steps[1].stderr == ""
    assert json.loads(steps[2].stdout)["f1"] > 0.6


def test_without_a_network_the_default_names_the_ways_out(installed, sample, tmp_path):
    labelled = ["--images", sample / "train", "--labels", sample / "train_concepts.csv"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    told = installed("train", *labelled, "--model", "offline", **offline)
    assert told.returncode == 2
    assert "--set encoder.weights=FOLDER" in told.stderr
    assert "--config from-scratch" in told.stderr


def test_without_java_the_error_says_so(installed, sample, tmp_path):
    call = ["extract", "--images", sample / "test", "--feature", "cedd", "--out", "vectors"]
    told = installed(*call, JAVA_HOME=str(tmp_path))
    assert (told.returncode, "needs Java 17" in told.stderr) == (2, True)
