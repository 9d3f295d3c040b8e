"""Listing an archive on the executors, in rounds: a task walks so far, and hands back the rest."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from conceptdet.errors import InputError
from conceptdet.images.naming import image_id, is_skipped, natural_key
from conceptdet.spark.engine import Batches, Engine, transform
from conceptdet.spark.progress import progress
from conceptdet.storage.listing import ImageFile, Subfolder, check_root, list_folder
from conceptdet.storage.location import Location

FILES = pa.schema(
    {
        "uri": pa.string(),
        "path": pa.string(),
        "id": pa.string(),
        "order": pa.string(),
        "size": pa.int64(),
        "modified": pa.int64(),
    }
)
"""A file to process. Sorting by `order` gives the ids' natural order; `modified` is in ns."""

_ENTRIES = pa.schema([*FILES, ("kind", pa.string()), ("reason", pa.string())])
_BATCH_ROWS = 8192
_FOLDERS_A_TASK = {"disk": 2000, "store": 25}
"""About a second's work, where each folder in a store is a request."""


@dataclass(frozen=True)
class Listing:
    files: DataFrame
    """Columns as in `FILES`."""
    count: int
    skipped: int
    """Files that are known by name not to be images."""
    unlistable: DataFrame
    """`path` and `reason` of each folder or entry that could not be examined."""
    unlistable_count: int


def list_images(engine: Engine, root: Location) -> Listing:
    check_root(root)
    cache = engine.cache.root
    entries = engine.generate(lambda folder: _entries(root, cache, [folder]), [""], _ENTRIES)
    rounds: list[DataFrame] = []
    counts: Counter[str] = Counter()
    while True:
        rounds.append(engine.keep(entries))
        with progress(engine.spark, "Listing"):
            found = {row[0]: row[1] for row in entries.groupBy("kind").count().collect()}
        counts.update(found)
        if "folder" not in found:
            break
        tasks = min(found["folder"], 4 * engine.workers)
        folders = entries.where(entries.kind == "folder").select("path").repartition(tasks)
        entries = transform(folders, partial(_continue, root, cache), _ENTRIES)
    everything = reduce(lambda first, second: first.union(second), rounds)
    # Columns rather than SQL text: a short command is then spared the loading of Spark's parser.
    return Listing(
        files=everything.where(everything.kind == "file").select(*FILES.names),
        count=counts["file"],
        skipped=counts["skipped"],
        unlistable=everything.where(everything.kind == "unlistable").select("path", "reason"),
        unlistable_count=counts["unlistable"],
    )


def frame_of(engine: Engine, files: Sequence[dict[str, Any]]) -> DataFrame:
    """Rows of `FILES` on the driver, such as the training images, as a DataFrame."""
    table = pa.Table.from_pylist(files, FILES)
    return engine.keep(engine.generate(lambda rows: rows.to_batches(), [table], FILES))


def _continue(root: Location, cache: Location, batches: Batches) -> Batches:
    return _entries(
        root, cache, sorted(path for batch in batches for path in batch["path"].to_pylist())
    )


def _entries(root: Location, cache: Location, folders: list[str]) -> Batches:
    rows = _walk(root, cache, deque(folders))
    while chunk := list(islice(rows, _BATCH_ROWS)):
        yield pa.RecordBatch.from_pylist(chunk, _ENTRIES)


def _walk(root: Location, cache: Location, pending: deque[str]) -> Iterator[dict[str, Any]]:
    # Bounded by count, not by time: a task that is run again must hand back the same folders.
    budget = len(pending) + _FOLDERS_A_TASK["disk" if root.is_local else "store"]
    while pending and budget:
        budget -= 1
        subfolders = []
        for entry in list_folder(root, pending.popleft()):
            if isinstance(entry, Subfolder):
                if root / entry.path != cache:  # It is there by default after `--images .`.
                    subfolders.append(entry.path)
            elif isinstance(entry, ImageFile):
                yield _file_row(root, entry)
            elif entry.path:
                yield {"kind": "unlistable", "path": entry.path, "reason": entry.reason}
            else:
                raise InputError(f"the executors cannot list {root}: {entry.reason}")
        pending.extend(sorted(subfolders))
    yield from ({"kind": "folder", "path": folder} for folder in pending)


def _file_row(root: Location, file: ImageFile) -> dict[str, Any]:
    id = image_id(file.path)
    return {
        "kind": "skipped" if is_skipped(file.path) else "file",
        "uri": (root / file.path).uri,
        "path": file.path,
        "id": id,
        "order": natural_key(id),
        "size": file.size,
        "modified": file.modified,
    }
