"""From files to vectors in the cache. The vectors never enter the JVM: rows name their shards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from conceptdet.features.batches import VectorBatch
from conceptdet.features.contract import Feature
from conceptdet.features.given import GivenVectors
from conceptdet.spark.cards import Cards, local_cards
from conceptdet.spark.engine import Batches, Engine, transform, with_columns
from conceptdet.spark.given import with_given_vectors
from conceptdet.spark.lookup import remember_hashes, with_cached_vectors
from conceptdet.spark.parcel import Parcel
from conceptdet.spark.reading import Failure, Status, decoding, fetch_all
from conceptdet.storage.cache import Cache, content_hash, read_vectors, write_vectors

_OUTCOME = {"status": pa.string(), "reason": pa.string(), "seconds": pa.list_(pa.float32())}


@dataclass(frozen=True)
class VectorColumn:
    """Where the rows that `describe` gave have one feature's vectors."""

    name: str
    key: str

    @classmethod
    def of(cls, feature: Feature) -> "VectorColumn":
        key = "id" if isinstance(feature, GivenVectors) else "hash"
        return cls(f"shard_{feature.fingerprint}", key)

    def read(self, rows: pa.RecordBatch) -> np.ndarray:
        """(rows, dimension) for at least one row, all of status `ok`."""
        return read_vectors(rows[self.key], rows[self.name])


def readable(rows: pa.RecordBatch) -> pa.RecordBatch:
    return rows.filter(pc.equal(rows["status"], Status.OK.value))


def readable_table(described: Batches, columns: Sequence[VectorColumn] = ()) -> pa.Table:
    """`id`, `uri`, `hash`, `seconds` and `columns`, by id, compact enough for the driver."""
    kept = []
    for rows in map(readable, described):
        shards = {column.name: rows[column.name].dictionary_encode() for column in columns}
        kept.append(with_columns(rows.select(["id", "uri", "hash", "seconds"]), shards))
    return pa.Table.from_batches(kept).sort_by("id")


def describe(
    engine: Engine,
    files: DataFrame,
    features: Sequence[Feature],
    count: int | None = None,
    given_vectors: str | None = None,
) -> DataFrame:
    """See that the cache holds every feature's vector of every file, decoding each at most once.

    `files` has the columns of `listing.FILES` and `count` rows. The result is computed and kept,
    in natural order of id. It has all those columns, and: `hash`, the content's BLAKE3, unless
    `files` brought one; `status` and `reason`; a `VectorColumn` for each feature; and `seconds`,
    each feature's time on the image.
    """
    count = files.count() if count is None else count
    tasks = engine.tasks_for(count)
    by_column = {VectorColumn.of(feature).name: feature for feature in features}
    computed = {c: f for c, f in by_column.items() if not isinstance(f, GivenVectors)}
    fingerprints = {column: feature.fingerprint for column, feature in computed.items()}
    plan = with_cached_vectors(engine, files, fingerprints, count)
    for column in by_column.keys() - computed.keys():
        plan = with_given_vectors(engine, plan, column, given_vectors)
    # Ranges of ids keep a shard's rows together from run to run, so that a task reads few shards.
    dealt = plan.repartitionByRange(tasks, "order").sortWithinPartitions("order", "uri")
    extract = _Extraction(
        engine.cache, engine.ship(computed), list(by_column), local_cards(engine, computed)
    )
    schema = pa.schema([*to_arrow_schema(plan.schema), *_OUTCOME.items()])
    return engine.run(transform(dealt, extract, schema), "Extracting")


@dataclass(frozen=True)
class _Extraction:
    """The task: for each batch of rows, compute and store the vectors that they lack."""

    cache: Cache
    features: Parcel[dict[str, Feature]]
    columns: list[str]
    cards: Cards | None

    def __call__(self, batches: Batches) -> Batches:
        with decoding() as decode:
            yield from map(partial(self._complete, decode), batches)

    def _complete(self, decode: Callable, batch: pa.RecordBatch) -> pa.RecordBatch:
        rows = batch.to_pylist()
        wanting = [row for row in rows if not all(row[column] for column in self.columns)]
        features = self.features.shared() if wanting else {}
        vectors = {c: VectorBatch(f, self._finisher(c, f)) for c, f in features.items()}
        described: dict[str, list[dict]] = {column: [] for column in features}
        fresh = []
        contents = fetch_all((row["uri"], row["size"]) for row in wanting)
        for row, data in zip(wanting, contents, strict=True):
            picture = data if isinstance(data, Failure) else decode(data, row["uri"])
            if not isinstance(data, Failure) and row["hash"] != (found := content_hash([data])):
                # New, or changed since it was looked up: no vector of the old content may stay.
                row.update(dict.fromkeys(features), hash=found)
                fresh.append(row)
            if isinstance(picture, Failure):
                row["status"], row["reason"] = picture
            elif not all(row[column] or column in features for column in self.columns):
                row["status"], row["reason"] = Status.UNAVAILABLE, "no vector was given for it"
            else:
                for column in (column for column in features if not row[column]):
                    vectors[column].add(picture)
                    described[column].append(row)
        for column, owners in described.items():
            if owners:
                folder = self.cache.vectors(features[column].fingerprint)
                keys = [row["hash"] for row in owners]
                shard = write_vectors(folder, keys, vectors[column].vectors())
                for row in owners:
                    row[column] = shard
        remember_hashes(self.cache, fresh)
        seconds = [vectors[c].seconds / len(rows) if c in vectors else 0 for c in self.columns]
        outcomes = [{"status": Status.OK, "seconds": seconds} | row for row in rows]
        return pa.RecordBatch.from_pylist(outcomes, pa.schema([*batch.schema, *_OUTCOME.items()]))

    def _finisher(self, column: str, feature: Feature) -> Callable | None:
        return partial(self.cards.finish, column) if self.cards and feature.uses_gpu else None
