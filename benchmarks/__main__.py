"""Every benchmark at its default size, each in a process of its own: `make bench`.

They read ROCO's figures from $ROCO, and `dsift` needs Debian's libvlfeat-dev. The runs at the
task's full size, on a GPU and on a cluster are asked for by name; docs/figures.md lists them.
"""

import subprocess
import sys

BENCHMARKS = (
    "reading",
    "features",
    "dsift",
    "kmeans",
    "neighbours",
    "spark_join",
    "perceptrons",
    "autoencoder",
    "usual_recipe agreement in_process command",
    "light_commands",
    "commands",
    "presets",
    "archive",
    "scale",
)

failed = [
    benchmark
    for benchmark in BENCHMARKS
    if subprocess.run([sys.executable, "-m", *f"benchmarks.{benchmark}".split()]).returncode
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
