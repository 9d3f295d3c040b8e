"""`--help` and `evaluate` on 10,000 images, beside a Python that imports numpy and pyarrow.

The target is at most 3 times that Python's time.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.processes import BARE_PYTHON, COMMAND
from benchmarks.timing import race, show
from conceptdet.labels.runs import run_lines

IMAGES, CONCEPTS = 10_000, 20_000


def write_table(file: Path, seed: int) -> None:
    """Six concepts an image on average, with frequencies that fall off as in the task."""
    random = np.random.default_rng(seed)
    drawn = (CONCEPTS ** random.random((IMAGES, 11))).astype(int)
    rows = (
        (f"PMC{image}_figure-1", [f"C{c:07}" for c in dict.fromkeys(row[: 1 + image % 11])])
        for image, row in enumerate(drawn.tolist())
    )
    file.write_text("".join(run_lines(rows)))


def children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    evaluate = [*COMMAND, "evaluate", "--truth", "truth.csv", "--run", "a.csv"]
    commands = {
        BARE_PYTHON: [sys.executable, "-c", BARE_PYTHON],
        "--help": [*COMMAND, "--help"],
        "evaluate": evaluate,
        "evaluate, two runs with an interval": [*evaluate, "b.csv"],
    }
    with tempfile.TemporaryDirectory() as folder:
        for seed, name in enumerate(["truth.csv", "a.csv", "b.csv"]):
            write_table(Path(folder, name), seed)
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        contenders = {name: partial(run, command) for name, command in commands.items()}
        for title, clock in [("wall", time.perf_counter), ("CPU", children_seconds)]:
            show(f"Light commands, {title} time", race(contenders, 5, clock), ours=BARE_PYTHON)


if __name__ == "__main__":
    main()
