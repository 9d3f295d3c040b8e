"""The k-NN join, 2,000 queries in 50,000 x 512 with k = 100, beside Spark's `nearestByJoin`.

Spark's is timed on a part of the queries and scaled up by their number; its time for a single
query, which is mostly fixed cost, is taken off first. Each side has a warm session of its own.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from benchmarks.timing import race, show
from conceptdet.blocks import Blocks
from conceptdet.scorers.neighbours import Reference
from conceptdet.scorers.training_set import Space
from conceptdet.spark.neighbours import neighbours_of
from conceptdet.spark.session import open_engine
from conceptdet.storage.arrays import StoredBlock, stack

QUERIES, PEER_QUERIES, REFERENCE, WIDTH, K = 2000, 200, 50_000, 512, 100
Found = tuple[float, dict[str, set[str]]]


def vectors(count: int, seed: int) -> pd.DataFrame:
    rows = np.random.default_rng(seed).random((count, WIDTH), np.float32) ** 4
    return pd.DataFrame({"id": [str(number) for number in range(count)], "vector": list(rows)})


def loaded(spark: SparkSession, file: str):
    frame = spark.read.parquet(file).repartition(spark.sparkContext.defaultParallelism).cache()
    frame.count()
    return frame


def ours(folder: str) -> Found:
    stored = pd.read_parquet(f"{folder}/reference.parquet")
    with open_engine("local[*]", folder) as engine:
        parts = enumerate(Blocks.of(np.stack(stored.vector)))
        blocks = stack([StoredBlock.write(engine.scratch / f"{n}.npy", part) for n, part in parts])
        queries, rows = loaded(engine.spark, f"{folder}/queries.parquet"), []

        def join() -> None:
            # Another list of ids each time, so that no worker keeps its prepared blocks.
            ids = [*stored.id, str(time.time())]
            rows[:] = neighbours_of(engine, queries, Reference(blocks, Space()), ids, K).collect()

        return race({"join": join})["join"], {row.id: set(row.neighbours) for row in rows}


def sparks(folder: str) -> Found:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "6g")
    with builder.config("spark.ui.showConsoleProgress", "false").getOrCreate() as spark:
        queries = loaded(spark, f"{folder}/queries.parquet")
        stored = loaded(spark, f"{folder}/reference.parquet").toDF("neighbour", "other")
        found: dict[str, set[str]] = {}

        def join(count: int) -> None:
            some = queries.where(F.col("id").cast("int") < count)
            cosine = F.vector_cosine_similarity(some.vector, stored.other)
            pairs = some.nearestByJoin(stored, cosine, K, "exact", "similarity")
            for row in pairs.select("id", "neighbour").collect():
                found.setdefault(row.id, set()).add(row.neighbour)

        took = race({"one": lambda: join(1), "part": lambda: join(PEER_QUERIES)}, rounds=2)
    return took["one"] + (took["part"] - took["one"]) * QUERIES / PEER_QUERIES, found


def main() -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        vectors(QUERIES, 1).to_parquet(f"{folder}/queries.parquet")
        vectors(REFERENCE, 2).to_parquet(f"{folder}/reference.parquet")
        for name, side in {"conceptdet": ours, "Spark's nearestByJoin": sparks}.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results[name] = process.submit(side, folder).result()
    show(f"k-NN join; Spark's from {PEER_QUERIES} queries", {n: r[0] for n, r in results.items()})
    mine, theirs = (found for _, found in results.values())
    print(f"  shared neighbours: {np.mean([len(mine[id] & theirs[id]) / K for id in theirs]):.4f}")


if __name__ == "__main__":
    main()
