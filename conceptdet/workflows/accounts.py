"""Accounting for every file: it is done, failed with a reason, or skipped as no image."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from conceptdet.errors import InputError
from conceptdet.labels.wording import counted, printable
from conceptdet.spark.engine import Batches, Engine
from conceptdet.spark.listing import Listing, list_images
from conceptdet.spark.reading import Status
from conceptdet.storage.location import Location

log = logging.getLogger(__name__)

Row = dict[str, Any]

_TOLD = ("id", "path", "uri", "status", "reason")


class Accounts:
    def __init__(self) -> None:
        self.done = self.failed = self.skipped = 0

    def list_images(self, engine: Engine, root: Location) -> Listing:
        listing = list_images(engine, root)
        self.skipped += listing.skipped
        if listing.unlistable_count:
            for row in rows_of(engine.stream(listing.unlistable, "Listing")):
                self._fail(row)
        if not listing.count:
            raise InputError(f"there are no images under {root}; check the folder")
        return listing

    def images(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Count rows that are in order of id, and pass on those of images, readable or not."""
        last: Row = {"id": None}
        for batch in batches:
            images = batch.filter(pc.not_equal(batch["status"], Status.SKIPPED.value))
            self.skipped += len(batch) - len(images)
            for row in images.select([n for n in images.schema.names if n in _TOLD]).to_pylist():
                if row["id"] == last["id"]:
                    first, second = (file.get("uri", file["path"]) for file in (last, row))
                    raise InputError(
                        f'{first} and {second} have the same id "{row["id"]}"; rename or remove one'
                    )
                if row["status"] == Status.OK:
                    self.done += 1
                else:
                    self._fail(row)
                last = row
            yield images

    def __str__(self) -> str:
        skipped = f", {counted(self.skipped, 'other file')} skipped" if self.skipped else ""
        return f"{counted(self.done, 'image')} read, {self.failed:,} failed{skipped}"

    def _fail(self, row: Row) -> None:
        self.failed += 1
        log.warning("Failed: %s: %s", printable(row["path"]), row["reason"])


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    return (row for batch in batches for row in batch.to_pylist())
