"""Every benchmark at its default size, each in a process of its own: `make bench`.

They take about an hour on two cores. The runs at the task's full size, on a GPU and on a cluster
are asked for by name; docs/figures.md lists them.
"""

import subprocess
import sys
from ctypes.util import find_library

from benchmarks.timing import ROCO

BENCHMARKS = (
    "usual_recipe agreement in_process command",
    "commands",
    "light_commands",
    "every_command",
    "every_feature",
    "every_scorer",
    "reading",
    "features",
    "dsift",
    "neighbours",
    "perceptrons",
    "autoencoder",
    "archive",
    "scale",
    "presets",
    "kmeans",
    "spark_join",
)

if not (ROCO / "train_concepts.csv").is_file():
    sys.exit("Set ROCO to a folder with train/, test/, train_concepts.csv and test_concepts.csv.")
if not find_library("vl"):
    sys.exit("One peer is VLFeat: apt-get install libvlfeat-dev")
failed = [
    benchmark
    for benchmark in BENCHMARKS
    if subprocess.run([sys.executable, "-m", *f"benchmarks.{benchmark}".split()]).returncode
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
