"""What `predict` costs through the command line and through Python.

    python -m benchmarks.commands [startup] [toll] [keypoints] [inputs]

A further image costs (the time for many - the time for a few) x cores / the images between. The
bare code is `conceptdet.load(model).predict` in one warm process a core, with no Spark.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import conceptdet
from benchmarks.processes import CORES, predict, run, train_on_roco
from benchmarks.timing import ROCO, race, show
from tests.images.samples import dicom

FEW = 16
BARE_SPARK = """
from pyspark.sql import SparkSession
with SparkSession.builder.master("local[*]").getOrCreate() as spark:
    spark.range(100).mapInArrow(lambda batches: batches, "id long").collect()
"""


@cache
def figures() -> list[Path]:
    return sorted((ROCO / "test").iterdir())


@cache
def model_of(preset: str, home: Path) -> Path:
    print(f"train {preset} on ROCO: {train_on_roco(preset, home / preset).seconds:.1f} s")
    return home / preset


@cache
def copies(count: int, home: Path) -> Path:
    """ROCO's test figures, repeated. With an empty cache, each copy is processed in full."""
    folder = home / f"copies{count}"
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.jpg").symlink_to(figures()[number % len(figures())])
    return folder


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def further_image(folder: Path, model: Path) -> float:
    few = copies(FEW, model.parent)
    took = race({"few": lambda: predict(few, model), "many": lambda: predict(folder, model)}, 2)
    return (took["many"] - took["few"]) * CORES / (len(files_in(folder)) - FEW)


def on_every_core(work: Callable[[Sequence[Path]], object], files: Sequence[Path]) -> float:
    """Seconds x cores an image, with the files shared among one process a core."""
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        shares = [files[core::CORES] for core in range(CORES)]
        return max(pool.map(partial(_warm_time, work), shares)) * CORES / len(files)


def _warm_time(work: Callable[[Sequence[Path]], object], files: Sequence[Path]) -> float:
    os.environ["PJRT_NPROC"] = "1"
    cv2.setNumThreads(1)
    work(files[:2])
    with threadpool_limits(1):
        start = time.perf_counter()
        work(files)
        return time.perf_counter() - start


def bare_predict(model: Path, files: Sequence[Path]) -> object:
    return _detector(model).predict(files)


_detector = cache(conceptdet.load)


def opencv_sift(files: Sequence[Path]) -> None:
    sift = cv2.SIFT.create()
    for file in files:
        sift.detectAndCompute(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE), None)


def startup(home: Path) -> None:
    model, few = model_of("fusion-cedd", home), copies(FEW, home)
    bare = partial(run, sys.executable, "-c", BARE_SPARK)
    took = race({"bare Spark, one Python stage": bare, "predict": partial(predict, few, model)})
    show(f"predict with fusion-cedd on {FEW} images", took, ours="bare Spark, one Python stage")


def toll(home: Path) -> None:
    model, many = model_of("fusion-cedd", home), copies(20 * len(figures()), home)
    took = {
        "conceptdet": further_image(many, model),
        "bare array code": on_every_core(partial(bare_predict, model), files_in(many)[:4000]),
        "OpenCV's SIFT": on_every_core(opencv_sift, figures()),
    }
    show("A further image through predict with fusion-cedd", took)


def keypoints(home: Path) -> None:
    model, many = model_of("sift-perceptron", home), copies(len(figures()), home)
    took = {
        "OpenCV's SIFT": on_every_core(opencv_sift, figures()),
        "predict": further_image(many, model),
    }
    show("A further image through predict with sift-perceptron", took, ours="OpenCV's SIFT")


def _jpeg(side: int, pixels: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", cv2.resize(pixels, (side, side)))[1].tobytes()


def _slice(pixels: np.ndarray) -> bytes:
    return dicom(cv2.resize(pixels, (512, 512)).astype(np.uint16) * 16)


KINDS = {
    "96 px thumbnails": (8000, "{}.jpg", partial(_jpeg, 96)),
    "4,000 px radiographs": (200, "{}.jpg", partial(_jpeg, 4000)),
    "512 px 16-bit DICOM": (2000, "{}.dcm", _slice),
    "thumbnails, one a folder": (8000, "{0}/{0}.jpg", partial(_jpeg, 96)),
}


def inputs(home: Path) -> None:
    model = model_of("fusion-cedd", home)
    greys = [cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in figures()[:50]]
    for number, (kind, (count, name, encode)) in enumerate(KINDS.items()):
        folder, contents = home / f"kind{number}", list(map(encode, greys))
        for image in range(count):
            file = folder / name.format(image)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(contents[image % len(contents)])
        bare = on_every_core(partial(bare_predict, model), files_in(folder)[: count // 2])
        show(f"A further image: {kind}", {"conceptdet": further_image(folder, model), "bare": bare})


def main(parts: Sequence[str] = ()) -> None:
    with tempfile.TemporaryDirectory() as home:
        for part in (startup, toll, keypoints, inputs):
            if part.__name__ in parts or not parts:
                part(Path(home))


if __name__ == "__main__":
    main(sys.argv[1:])
