"""Time and memory as the data grows, up to the size of the 2017 task. For timing only: the images
are crops of ROCO's figures, and their concepts are drawn at random.

    python -m benchmarks.scale [tenfold] [task] [scorers]

`task` writes about 7 GB to the temporary folder.
"""

import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.processes import CORES, Usage, conceptdet, predict
from benchmarks.timing import ROCO, processor

TRAIN, TEST, CONCEPTS, CONCEPTS_AN_IMAGE = 164_614, 10_000, 20_000, 5.58
ROCO_TRAIN, ROCO_TEST = 1804, 554
WIDTH = 768


def write_crops(folder: Path, count: int) -> Path:
    figures = sorted((ROCO / folder.name).iterdir())
    with ProcessPoolExecutor(CORES) as pool:
        crop = partial(_crops_of, folder, count, len(figures))
        list(pool.map(crop, range(len(figures)), figures, chunksize=16))
    return folder


def _crops_of(folder: Path, count: int, step: int, first: int, figure: Path) -> None:
    cv2.setNumThreads(1)
    pixels, rng = cv2.imread(str(figure), cv2.IMREAD_ANYCOLOR), np.random.default_rng(first)
    (folder / str(first)).mkdir(parents=True)
    for number in range(first, count, step):
        (top, left), (bottom, right) = (rng.random((2, 2)) * 0.12 * pixels.shape[:2]).astype(int)
        crop = pixels[top : -bottom - 1, left : -right - 1]
        cv2.imwrite(str(folder / f"{first}/{number}.jpg"), crop, [cv2.IMWRITE_JPEG_QUALITY, 80])


def write_labels(images: Path, concepts: int) -> Path:
    """Concepts by Zipf's law, each used at least once."""
    ids = sorted(str(path.relative_to(images).with_suffix("")) for path in images.glob("*/*"))
    rng, shares = np.random.default_rng(0), 1 / np.arange(10, concepts + 10)
    sizes = 1 + rng.poisson(CONCEPTS_AN_IMAGE - 1, len(ids))
    drawn = rng.choice(concepts, sizes.sum(), p=shares / shares.sum())
    drawn[rng.permutation(len(drawn))[:concepts]] = np.arange(concepts)
    cells = (";".join(f"C{c:07}" for c in row) for row in np.split(drawn, np.cumsum(sizes)[:-1]))
    file = images.with_suffix(".csv")
    file.write_text("ID,CUIs\n" + "".join(map("{},{}\n".format, ids, cells)))
    return file


def tell(what: str, usage: Usage) -> None:
    memory = f"driver {usage.driver_bytes / 1e9:.2f} GB, all {usage.total_bytes / 1e9:.2f} GB"
    print(f"  {what:<52}{usage.seconds:7.1f} s   {memory}", flush=True)


def train(images: Path, labels: Path, model: Path, *more: object) -> Usage:
    inputs = ["--images", images, "--labels", labels, "--model", model]
    return conceptdet("train", *inputs, *more, watch_memory=True)


def fusion_cedd(home: Path, training: int, test: int, concepts: int) -> None:
    home = home / str(training)
    images, model = write_crops(home / "train", training), home / "model"
    usage = train(images, write_labels(images, concepts), model, "--config", "fusion-cedd")
    tell(f"fusion-cedd: train, {training:,} images", usage)
    usage = predict(write_crops(home / "test", test), model, watch_memory=True)
    tell(f"fusion-cedd: predict, {test:,} images", usage)


def tenfold(home: Path) -> None:
    for times in (1, 10):
        fusion_cedd(home, times * ROCO_TRAIN, times * ROCO_TEST, 2000)


def task(home: Path) -> None:
    fusion_cedd(home, TRAIN, TEST, CONCEPTS)


def write_vectors(folder: Path, count: int) -> Path:
    """Random vectors, each beside a stand-in file, which is never opened."""
    ids, rng = (
        [f"{number % 1000}/{number}" for number in range(count)],
        np.random.default_rng(count),
    )
    for id in ids:
        (folder / id).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{id}.jpg").write_text(id)
    values = rng.standard_normal((count, 64), np.float32) @ rng.standard_normal((64, WIDTH), "f")
    vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), WIDTH)
    file = folder.with_suffix(".parquet")
    pq.write_table(pa.table({"id": ids, "vector": vectors}), file, 4096, use_dictionary=False)
    return file


def scorers(home: Path) -> None:
    given = {
        "train": write_vectors(home / "train", TRAIN),
        "test": write_vectors(home / "test", TEST),
    }
    labels, perceptrons = write_labels(home / "train", CONCEPTS), home / "perceptrons.toml"
    perceptrons.write_text(
        'members = [{feature = "vectors", scorer = "perceptron"}]\npicking = {rule = "positive"}\n'
        'perceptron = {schedule = "balanced", epochs = 2, concepts = 0}\n'
    )
    for name, config in {"ridge": "own-vectors", "perceptrons": perceptrons}.items():
        options = ["--config", config, "--vectors", given["train"]]
        usage = train(home / "train", labels, home / name, *options)
        tell(f"{name}: train, {TRAIN:,} x {WIDTH}, {CONCEPTS:,} concepts", usage)
        options = ["--model", home / name, "--vectors", given["test"], "--out", home / "run.csv"]
        usage = conceptdet("predict", "--images", home / "test", *options, watch_memory=True)
        tell(f"{name}: predict, {TEST:,} images", usage)


def main(parts: Sequence[str] = ()) -> None:
    print(f"Scale [{processor()}, {CORES} cores]")
    for part in (tenfold, task, scorers):
        if part.__name__ in (parts or ["tenfold"]):
            with tempfile.TemporaryDirectory() as home:
                part(Path(home))


if __name__ == "__main__":
    main(sys.argv[1:])
