"""Finding what the cache already holds: by a file's place, size and time, or else by content."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StringType

from conceptdet.spark.engine import Batches, Engine, transform, with_columns
from conceptdet.spark.reading import Failure, fetch_all
from conceptdet.storage.cache import Cache, content_hash, read_shard, shards_in, write_shard

FEW = 8192
"""For up to so many files, such as a night's, a large cache's rows are kept out of the JVM."""

_SIGNATURE = {"uri": pa.string(), "size": pa.int64(), "modified": pa.int64()}
_KNOWN_FILES = pa.schema(_SIGNATURE | {"hash": pa.string()})
_KEYS = pa.schema({"hash": pa.string(), "column": pa.string(), "shard": pa.string()})


def remember_hashes(cache: Cache, rows: list[dict[str, Any]]) -> None:
    if rows:
        write_shard(cache.files, pa.Table.from_pylist(rows, _KNOWN_FILES))


def with_cached_vectors(
    engine: Engine, files: DataFrame, fingerprints: Mapping[str, str], count: int
) -> DataFrame:
    """`files` with `hash` and, for each feature's column, the shard that holds its vector or null.

    Where nothing of these features is cached, no file is read here, and `hash` may be null.
    """
    shards = [
        (column, shard)
        for column, fingerprint in fingerprints.items()
        for shard in shards_in(engine.cache.vectors(fingerprint))
    ]
    if not shards:
        absent = [column for column in ("hash", *fingerprints) if column not in files.columns]
        return files.withColumns(dict.fromkeys(absent, F.lit(None).cast(StringType())))
    wanted = None
    if "hash" not in files.columns:
        files = with_hashes(engine, files)
    elif count <= FEW:
        wanted = pa.array([row.hash for row in files.select("hash").collect()], pa.string())
    places = (F.min(F.when(F.col("column") == c, F.col("shard"))).alias(c) for c in fingerprints)
    cached = engine.generate(partial(_keys, wanted), shards, _KEYS).groupBy("hash").agg(*places)
    return engine.keep(files.join(cached, "hash", "left"))


def with_hashes(
    engine: Engine, files: DataFrame, secret: frozenset[str] = frozenset()
) -> DataFrame:
    """`files` with `hash`, reading those that neither bring one nor are known to the cache.

    The cache is not told where content with a `secret` hash lies.
    """
    rows = engine.generate(_known_files, shards_in(engine.cache.files), _KNOWN_FILES)
    known = rows.groupBy(*_SIGNATURE).agg(F.min("hash").alias("known"))
    found = F.coalesce("hash", "known") if "hash" in files.columns else F.col("known")
    files = files.join(known, list(_SIGNATURE), "left").withColumn("hash", found).drop("known")
    return hash_unknown(engine, files, secret)


def hash_unknown(engine: Engine, files: DataFrame, secret: frozenset[str]) -> DataFrame:
    """`with_hashes` without asking the cache."""
    step = partial(_hash_unknown, engine.cache, secret)
    return transform(files, step, to_arrow_schema(files.schema))


def _known_files(shard: str) -> Batches:
    return read_shard(shard).to_batches()


def _hash_unknown(cache: Cache, secret: frozenset[str], batches: Batches) -> Batches:
    for batch in batches:
        rows = batch.select(_KNOWN_FILES.names).to_pylist()
        unknown = [row for row in rows if row["hash"] is None]
        contents = fetch_all((row["uri"], row["size"]) for row in unknown)
        for row, data in zip(unknown, contents, strict=True):
            row["hash"] = None if isinstance(data, Failure) else content_hash([data])
        remember_hashes(
            cache, [row for row in unknown if row["hash"] and row["hash"] not in secret]
        )
        yield with_columns(batch, {"hash": pa.array([row["hash"] for row in rows], pa.string())})


def _keys(wanted: pa.Array | None, column_and_shard: tuple[str, str]) -> Batches:
    column, shard = column_and_shard
    keys = read_shard(shard, ["key"])
    if wanted is not None:
        keys = keys.filter(pc.is_in(keys["key"], wanted))
    for batch in filter(len, keys.to_batches()):
        constants = [pa.repeat(text, len(batch)) for text in (column, shard)]
        yield pa.record_batch([batch["key"], *constants], schema=_KEYS)
