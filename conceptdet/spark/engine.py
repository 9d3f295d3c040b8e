"""A Spark session with its cache and scratch folder, and the few ways in which stages use them.

Every task runs one Python function. Two in a row would each take a worker process of their own,
and soon every worker would have loaded every model; so a stage's input is kept or shuffled.
"""

import contextlib
import logging
import math
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from conceptdet.blocks import Item, Result
from conceptdet.errors import InputError
from conceptdet.spark.parcel import Parcel
from conceptdet.spark.progress import is_connect, progress
from conceptdet.spark.task import enter_task, task_bytes
from conceptdet.storage.cache import Cache
from conceptdet.storage.location import Location

log = logging.getLogger(__name__)

DEFAULT_CACHE = ".conceptdet"
Batches = Iterable[pa.RecordBatch]

_TASK_ROWS = (128, 2048)
"""With fewer images a task is mostly overhead; with more, a lost one costs minutes."""
_TASKS_A_WORKER = 6
"""Enough that the last task does not leave the other workers idle for long."""


class Engine:
    """Use it in a `with` block. It is also the `Runner` that spreads a learner's steps."""

    def __init__(self, spark: SparkSession, cache: str | None = None) -> None:
        self.spark = spark
        self.cache = Cache(Location.of(cache or DEFAULT_CACHE))
        self.is_local = not is_connect(spark) and str(spark.sparkContext.master).startswith("local")
        self.cleanup = contextlib.ExitStack()
        """What must end with the engine."""
        self.services: dict[Any, Any] = {}
        """What stages have started on the driver, for later stages to use again."""
        self._kept: list[DataFrame] = []

    def __enter__(self) -> Self:
        self.cache.open()
        self.scratch = self.cache.new_scratch()
        if not self.is_local:
            self._check_cache_is_shared()  # This also waits for executors, before they are counted.
        self.spark.conf.set("spark.sql.shuffle.partitions", self._shuffle_partitions())
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        # After a failure the store or the session may be gone; the first error is the one to tell.
        with contextlib.suppress(Exception) if failure else contextlib.nullcontext():
            self.cleanup.close()
            self.scratch.remove()
            self.release_all()

    @property
    def workers(self) -> int:
        cores = self._remote_cores if is_connect(self.spark) else self._cores
        return max(1, cores // int(self.spark.conf.get("spark.task.cpus", "1") or 1))

    def tasks_for(self, images: int) -> int:
        """How many tasks to deal so many images to: a whole number of rounds of the workers."""
        workers = self.workers
        fewest, most = _TASK_ROWS
        rows = min(max(images / (workers * _TASKS_A_WORKER), fewest), most)
        return max(1, min(workers * math.ceil(images / rows / workers), math.ceil(images / 8)))

    def ship(self, value: Item) -> Parcel[Item]:
        return Parcel.of(value, self.scratch)

    def map(
        self, step: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> Iterator[Result]:
        """One task an item. Large results wait in the scratch folder until they are asked for."""
        scratch = self.scratch

        def run(item: Item) -> Batches:
            result = pickle.dumps(Parcel.of(step(item), scratch))
            yield pa.record_batch({"result": pa.array([result], pa.binary())})

        results = self.generate(run, items, pa.schema({"result": pa.binary()}), len(items))
        with progress(self.spark, label):
            rows = results.collect() if len(items) else []
        return (pickle.loads(row.result).unpack() for row in rows)

    def generate(
        self,
        produce: Callable[[Item], Batches],
        items: Sequence[Item],
        schema: pa.Schema,
        tasks: int | None = None,
    ) -> DataFrame:
        """The rows that `produce` gives for each item, on the executors, in the items' order."""
        parcel = self.ship((produce, items))

        def run(batches: Batches) -> Batches:
            produce, items = parcel.unpack()
            for batch in batches:
                for number in batch["id"].to_pylist():
                    yield from produce(items[number])

        tasks = max(1, tasks or min(len(items), self.workers))
        return transform(self.spark.range(0, len(items), 1, tasks), run, schema)

    def keep(self, frame: DataFrame) -> DataFrame:
        """`frame`, computed only once however often it is used, until it is released."""
        self._kept.append(frame.persist())
        return frame

    def run(self, frame: DataFrame, label: str) -> DataFrame:
        """`keep`, and compute it now."""
        with progress(self.spark, label):
            self.keep(frame).write.format("noop").mode("overwrite").save()
        return frame

    def release(self, *frames: DataFrame) -> None:
        for frame in reversed(frames):
            frame.unpersist()
        self._kept = [kept for kept in self._kept if not any(kept is frame for frame in frames)]

    def release_all(self) -> None:
        self.release(*self._kept)

    def stream(
        self, frame: DataFrame, label: str, step: Callable[[Batches], Batches] = iter
    ) -> Iterator[pa.RecordBatch]:
        """The rows in order, a batch at a time, so that the driver never holds them all.

        The executors apply `step` on the way, and what it gives never enters the JVM.
        """
        folder = self.scratch / f"rows-{uuid.uuid4().hex}"

        def spill(batches: Batches) -> Batches:
            for batch in step(batches):
                part = folder / uuid.uuid4().hex
                with part.create() as file, pa.ipc.new_stream(file, batch.schema) as writer:
                    writer.write(batch)
                yield pa.record_batch({"part": [part.uri]})

        with progress(self.spark, label):
            parts = transform(frame, spill, pa.schema({"part": pa.string()})).collect()
        for row in parts:
            yield from pa.ipc.open_stream(Location(row.part).read_bytes())
        folder.remove()

    @property
    def _cores(self) -> int:
        return self.spark.sparkContext.defaultParallelism

    @cached_property
    def _remote_cores(self) -> int:
        # Connect has no context to ask, but it cuts a range into one partition a core.
        return self.spark.range(10**5).select(F.spark_partition_id()).distinct().count()

    def _shuffle_partitions(self) -> str:
        """Spark's 200 would be 200 Python tasks for a handful of images. A user's value stays."""
        given: Any = self.spark.conf.get("spark.sql.shuffle.partitions", None)
        return given or str(self.workers if self.is_local else max(8, 2 * self.workers))

    def _check_cache_is_shared(self) -> None:
        log.info("On a cluster the cache must be shared storage; it is %s.", self.cache.root)
        probe = self.scratch / "probe"
        probe.write_bytes(b"")
        if not all(self.map(Location.exists, [probe] * self.workers, "Reaching the executors")):
            self.scratch.remove()
            raise InputError(
                f"the executors cannot see the cache {self.cache.root}; "
                "give --cache an s3:// URI or a folder that every machine mounts"
            )


def transform(
    frame: DataFrame, function: Callable[[Batches], Batches], schema: pa.Schema
) -> DataFrame:
    """`mapInArrow`, within the task's cores, and with columns matched by name, not position."""
    memory = task_bytes(frame.sparkSession.conf.get)

    def run(batches: Batches) -> Batches:
        enter_task(memory)
        for batch in function(batches):
            yield batch.select(schema.names).cast(schema)

    return frame.mapInArrow(run, from_arrow_schema(schema))  # type: ignore[arg-type]


def with_columns(batch: pa.RecordBatch, columns: dict[str, Any]) -> pa.RecordBatch:
    """`batch` with these columns added or replaced."""
    return pa.record_batch(dict(zip(batch.schema.names, batch.columns, strict=True)) | columns)
