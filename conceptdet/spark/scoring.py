"""From cached vectors to scores and concepts."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from conceptdet.blocks import MEMORY
from conceptdet.detector import SCORING_BATCH, Detector
from conceptdet.scorers.contract import NO_SCORE, Queries
from conceptdet.scorers.picking import rank
from conceptdet.spark.engine import Batches, Engine, transform
from conceptdet.spark.extraction import VectorColumn, readable
from conceptdet.spark.parcel import Parcel
from conceptdet.spark.reading import Status
from conceptdet.storage.model import Model
from conceptdet.storage.tables import VECTORS

_TEXTS, _NUMBERS = pa.list_(pa.string()), pa.list_(pa.float32())
DETECTIONS = pa.schema(
    {
        "id": pa.string(),
        "path": pa.string(),
        "status": pa.string(),
        "reason": pa.string(),
        "model": pa.int32(),
        "concepts": _TEXTS,
        "scores": _NUMBERS,
        "ranked": pa.list_(pa.int32()),
        "ranked_scores": _NUMBERS,
        "seconds": pa.float32(),
    }
)
"""A row an image and model. `concepts` are the picked ones; `ranked` are the best-scoring ones, as
positions among the model's concepts. An image that is not `ok` has neither."""

_NOTHING = dict.fromkeys(["concepts", "scores", "ranked", "ranked_scores"], ())


@dataclass(frozen=True)
class Scoring:
    """A model as executors need it: without its features' weights, which may be large."""

    detector: Detector
    columns: dict[str, VectorColumn]

    @classmethod
    def of(cls, engine: Engine, model: Model) -> "Scoring":
        columns = {name: VectorColumn.of(feature) for name, feature in model.features.items()}
        place = next(iter(model.vectors.values()))[0].file.location
        if not engine.is_local and place.is_local and not place.uri.startswith(engine.scratch.uri):
            # The model may lie on a disk that only the driver has.
            model = model.with_vectors_in(engine.scratch / f"model-{model.fingerprint}")
        return cls(Detector(replace(model, features={})), columns)


def detect(
    engine: Engine, described: DataFrame, models: Sequence[Model], ranked: int = 0
) -> DataFrame:
    """`DETECTIONS` for the rows of `describe`, with the `ranked` best scores; computed and kept.

    One model's rows keep their order. Models on the same vectors share their neighbour lists.
    """
    step = detecting(engine, models, ranked)
    return engine.run(transform(described, step, DETECTIONS), "Scoring")


def detecting(
    engine: Engine, models: Sequence[Model], ranked: int = 0
) -> Callable[[Batches], Batches]:
    """The task of `detect`, for `Engine.stream`."""
    return partial(_detect, engine.ship([Scoring.of(engine, model) for model in models]), ranked)


def vectors_of(described: DataFrame, column: VectorColumn) -> DataFrame:
    """`id` and `vector` for the readable rows of `describe`."""
    return transform(described, partial(vector_batches, column), VECTORS)


def vector_batches(column: VectorColumn, described: Batches) -> Batches:
    for rows in filter(len, map(readable, described)):
        vectors = column.read(rows).astype(np.float32)
        lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        yield pa.record_batch([rows["id"], lists], VECTORS.names).cast(VECTORS)


def rows_to_score(concepts: int) -> int:
    """So few that their float32 scores take a hundredth of the task's memory: each member has its
    own, and fusing and picking copy them."""
    return min(max(MEMORY.task_bytes // (100 * 4 * concepts), 16), SCORING_BATCH)


def in_scoring_batches(batches: Batches, concepts: int) -> Iterator[pa.RecordBatch]:
    rows = rows_to_score(concepts)
    for batch in batches:
        for start in range(0, len(batch), rows):
            yield batch.slice(start, rows)


def _detect(parcel: Parcel[list[Scoring]], depth: int, batches: Batches) -> Batches:
    scorings = parcel.shared()
    concepts = max(len(scoring.detector.concepts) for scoring in scorings)
    for batch in in_scoring_batches(batches, concepts):
        rows = readable(batch)
        columns = {column for scoring in scorings for column in scoring.columns.values()}
        queries = {column: Queries(column.read(rows)) for column in columns if len(rows)}
        images = batch.select(["id", "path", "status", "reason"]).to_pylist()
        for number, scoring in enumerate(scorings):
            found = iter(_findings(scoring, queries, depth) if queries else ())
            detections = [
                image
                | {"model": number}
                | (next(found) if image["status"] == Status.OK else _NOTHING)
                for image in images
            ]
            yield pa.RecordBatch.from_pylist(detections, DETECTIONS)


def _findings(
    scoring: Scoring, queries: dict[VectorColumn, Queries], depth: int
) -> list[dict[str, Any]]:
    start = time.perf_counter()
    detector = scoring.detector
    scores = detector.score_queries({n: queries[c] for n, c in scoring.columns.items()})
    predictions = detector.pick(scores)
    seconds = (time.perf_counter() - start) / len(scores)
    return [
        {
            "concepts": prediction.concepts,
            "scores": prediction.scores,
            "ranked": columns[best != NO_SCORE].astype(np.int32),
            "ranked_scores": best[best != NO_SCORE],
            "seconds": seconds,
        }
        for prediction, columns, best in zip(predictions, *rank(scores, depth), strict=True)
    ]
