"""The feature cache. Deleting it loses only time.

    format.json
    files/SHARD.parquet                 (uri, size, modified) to content hash
    vectors/FINGERPRINT/SHARD.parquet   content hash to vector, for one feature
    states/KEY.CHECKSUM.safetensors     learnt codebooks and palettes
    scratch/RUN/                        what a running command passes between its stages

Shards are immutable and appear whole. Rows are keyed by content, so the shard of a task that was
retried or killed is merely a duplicate, and the cache needs no commit.
"""

import contextlib
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import safetensors.numpy
import xxhash
from blake3 import blake3

from conceptdet.blocks import Arrays
from conceptdet.errors import InputError
from conceptdet.storage.arrays import pack_arrays
from conceptdet.storage.location import Location

VERSION = 1
ROW_GROUP = 256
"""Rows that are read together: few, so that scattered rows do not cost their whole shards."""
STALE_SCRATCH_SECONDS = 14 * 24 * 3600


class _Format(msgspec.Struct):
    version: int


@dataclass(frozen=True)
class Cache:
    root: Location

    @property
    def files(self) -> Location:
        return self.root / "files"

    def vectors(self, fingerprint: str) -> Location:
        return self.root / "vectors" / fingerprint

    def open(self) -> None:
        """Create the cache, or check that this version can use it."""
        marker = self.root / "format.json"
        if self.root.info().is_file:
            raise InputError(f"{self.root} is a file; give a folder for --cache")
        if not marker.exists():
            marker.write_bytes(msgspec.json.encode(_Format(VERSION)))
        try:
            version = msgspec.json.decode(marker.read_bytes(), type=_Format).version
        except msgspec.DecodeError:
            raise _damaged(marker) from None
        if version > VERSION:
            raise InputError(
                f"the cache {self.root} has the newer format version {version}; "
                "upgrade conceptdet or give another --cache"
            )

    def new_scratch(self) -> Location:
        """A folder for one run. Those that killed runs left long ago are cleared."""
        now = int(time.time())
        for entry in (self.root / "scratch").entries():
            started, _, token = entry.base_name.partition("-")
            if (
                started.isdigit()
                and len(token) == 32
                and now - int(started) > STALE_SCRATCH_SECONDS
            ):
                (self.root / "scratch" / entry.base_name).remove()
        return self.root / "scratch" / f"{now}-{uuid.uuid4().hex}"

    def read_state(self, key: str) -> Arrays | None:
        for entry in (self.root / "states").entries():
            if entry.base_name.startswith(f"{key}."):
                file = self.root / "states" / entry.base_name
                content = file.read_bytes()
                if file.name != _state_name(key, content):
                    raise _damaged(file)
                return safetensors.numpy.load(content)
        return None

    def write_state(self, key: str, state: Arrays) -> None:
        content = pack_arrays(state)
        (self.root / "states" / _state_name(key, content)).write_bytes(content)


def content_hash(blocks: Iterable[bytes]) -> str:
    """Of a file's bytes. SHA-256 would take as long as decoding an uncompressed image."""
    digest = blake3()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def shards_in(folder: Location) -> list[str]:
    names = (entry.base_name for entry in folder.entries())
    return [(folder / name).uri for name in names if name.endswith(".parquet")]


def write_shard(folder: Location, table: pa.Table) -> str:
    shard = folder / f"{uuid.uuid4().hex}.parquet"
    with shard.create() as stream:
        pq.write_table(
            table,
            stream,
            row_group_size=ROW_GROUP if "vector" in table.column_names else None,
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
        )
    return shard.uri


def read_shard(shard: str, columns: list[str] | None = None) -> pa.Table:
    with _opened(shard) as file:
        return file.read(columns)


def write_vectors(folder: Location, keys: Sequence[str], vectors: np.ndarray) -> str:
    """Store a shard of vectors and return its URI."""
    # As raw bytes: Parquet's lists cost ten times as much to write and read.
    width = pa.binary(vectors[0].nbytes)
    content = pa.py_buffer(np.ascontiguousarray(vectors))
    column = pa.FixedSizeBinaryArray.from_buffers(width, len(vectors), [None, content])
    table = pa.table({"key": keys, "vector": column}, metadata={"dtype": vectors.dtype.name})
    return write_shard(folder, table)


def read_vectors(keys: pa.Array, shards: pa.Array) -> np.ndarray:
    """(rows, dimension): for each row, the vector that its shard holds under its key."""
    places, parts = [], []
    for shard in pc.unique(shards):
        rows = np.flatnonzero(pc.equal(shards, shard))
        places.append(rows)
        parts.append(_read_rows(shard.as_py(), keys.take(rows)))
    return np.concatenate(parts)[np.argsort(np.concatenate(places))]


def _read_rows(shard: str, keys: pa.Array) -> np.ndarray:
    with _opened(shard) as file:
        found = pc.index_in(keys, file.read(["key"])["key"].combine_chunks())
        rows = found.to_numpy()
        groups, slots = np.unique(rows // ROW_GROUP, return_inverse=True)
        column = file.read_row_groups(groups.tolist(), ["vector"])["vector"].combine_chunks()
        dtype = np.dtype(file.schema_arrow.metadata[b"dtype"].decode())
        width = column.type.byte_width // dtype.itemsize
        vectors = np.frombuffer(column.buffers()[1], dtype, len(column) * width).reshape(-1, width)
        return vectors[slots * ROW_GROUP + rows % ROW_GROUP]


@contextlib.contextmanager
def _opened(shard: str) -> Iterator[pq.ParquetFile]:
    location = Location(shard)
    source = location.open()
    try:
        with source:
            yield pq.ParquetFile(
                source, page_checksum_verification=True, pre_buffer=not location.is_local
            )
    except (pa.ArrowInvalid, OSError, KeyError, TypeError) as error:
        if "AWS Error" in str(error):
            raise  # Arrow raises OSError both for a bad page and for a dead store.
        raise _damaged(location) from None


def _state_name(key: str, content: bytes) -> str:
    return f"{key}.{xxhash.xxh3_64_hexdigest(content)}.safetensors"


def _damaged(file: Location) -> InputError:
    return InputError(f"the cache is damaged: delete {file}, which loses only time, and run again")
