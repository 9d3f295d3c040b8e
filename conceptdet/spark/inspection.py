"""What `check` asks of the executors: their software, and a trial on a sample of the images."""

import platform
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from conceptdet.features.batches import VectorBatch
from conceptdet.features.contract import Feature
from conceptdet.spark.cards import Cards, local_cards
from conceptdet.spark.engine import Engine
from conceptdet.spark.reading import Failure, Status, decoding, fetch_all

File = dict[str, Any]

_PACKAGES = ("conceptdet", "numpy", "pyarrow", "opencv-python-headless", "numba", "jax")
_FILES_A_TASK = 25


@dataclass(frozen=True)
class Trial:
    """Reading and decoding one file."""

    status: Status
    reason: str
    seconds: float


@dataclass(frozen=True)
class Cost:
    """Of one image's vector."""

    seconds: float
    bytes: int


def software() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def software_by_host(engine: Engine) -> dict[str, dict[str, str]]:
    """Of the machines that two tasks a worker happen to reach."""
    asked = range(2 * engine.workers)
    return dict(engine.map(lambda _: (socket.gethostname(), software()), asked, "Checking"))


def spark_software(engine: Engine) -> dict[str, str]:
    java = engine.spark.sql("SELECT java_method('java.lang.System', 'getProperty', 'java.version')")
    return {"spark": engine.spark.version, "java": java.collect()[0][0]}


def total_bytes(files: DataFrame) -> int:
    return files.agg(F.sum("size")).collect()[0][0]


def sample_files(files: DataFrame, count: int) -> list[File]:
    """Drawn by a hash of the path, so from all over the archive, and the same every time."""
    return [row.asDict() for row in files.orderBy(F.xxhash64("path"), "path").take(count)]


def files_with_one_id(files: DataFrame, most: int) -> list[list[str]]:
    paths = files.groupBy("id").agg(F.sort_array(F.collect_list("path")).alias("paths"))
    return [row.paths for row in paths.where(F.size("paths") > 1).orderBy("id").take(most)]


def try_reading(engine: Engine, files: Sequence[File]) -> list[Trial]:
    parts = [files[start : start + _FILES_A_TASK] for start in range(0, len(files), _FILES_A_TASK)]
    return [trial for part in engine.map(_try_reading, parts, "Decoding") for trial in part]


def _try_reading(files: Sequence[File]) -> list[Trial]:
    trials = []
    contents = fetch_all((file["uri"], file["size"]) for file in files)
    with decoding() as decode:
        for file in files:
            start, data = time.perf_counter(), next(contents)
            picture = data if isinstance(data, Failure) else decode(data, file["uri"])
            status, reason = picture if isinstance(picture, Failure) else (Status.OK, "")
            trials.append(Trial(status, reason, time.perf_counter() - start))
    return trials


def time_features(
    engine: Engine, features: Mapping[str, Feature], readable: Sequence[File]
) -> dict[str, Cost]:
    step = partial(_time_features, dict(features), local_cards(engine, features))
    [costs] = engine.map(step, [readable], "Timing")
    return costs


def _time_features(
    features: Mapping[str, Feature], cards: Cards | None, files: Sequence[File]
) -> dict[str, Cost]:
    # The first pass is not counted: it compiles what a long job compiles only once.
    for some in (files[:1], files):
        batches = {
            name: VectorBatch(f, partial(cards.finish, name) if cards and f.uses_gpu else None)
            for name, f in features.items()
        }
        with decoding() as decode:
            for file, data in zip(
                some, fetch_all((f["uri"], f["size"]) for f in some), strict=True
            ):
                picture = data if isinstance(data, Failure) else decode(data, file["uri"])
                if not isinstance(picture, Failure):
                    for batch in batches.values():
                        batch.add(picture)
        widths = {name: batch.vectors()[0].nbytes for name, batch in batches.items()}
    return {name: Cost(b.seconds / b.size, widths[name]) for name, b in batches.items()}
