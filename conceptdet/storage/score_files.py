"""The scores that `predict --scores` writes and `fuse` reads."""

import contextlib
from collections.abc import Iterator, Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from conceptdet.scorers.picking import Picking
from conceptdet.storage.location import Location
from conceptdet.storage.tables import SCORES, opened, writing

FILE_NAME = "scores.parquet"
_KEY = b"conceptdet"


class ScoreNotes(msgspec.Struct):
    """What a score file of ours says beside its rows."""

    picking: Picking
    usual_count: int
    """The training images' mean number of concepts."""
    depth: int
    """The most scores that an image keeps."""
    is_cut: bool = False
    """Whether any image had more."""
    unscored: list[str] = []
    """Ids without a row, which a fused run must still name."""


class ScoreWriter:
    def __init__(
        self, writer: pq.ParquetWriter, concepts: Sequence[str], notes: ScoreNotes
    ) -> None:
        self._writer, self._concepts, self._notes = writer, pa.array(concepts), notes

    def write(self, ids: pa.Array, ranked: pa.ListArray, scores: pa.ListArray) -> None:
        """For each id, its concepts as positions, and their scores: one more than are kept."""
        self._notes.is_cut |= pc.max(pc.list_value_length(ranked)).as_py() > self._notes.depth
        ranked, scores = (pc.list_slice(lists, 0, self._notes.depth) for lists in (ranked, scores))
        owners = ids.take(pc.list_parent_indices(ranked))
        columns = [owners, self._concepts.take(ranked.flatten()), scores.flatten()]
        self._writer.write_batch(pa.record_batch(columns, schema=SCORES))
        self._notes.unscored += ids.filter(pc.equal(pc.list_value_length(ranked), 0)).to_pylist()


@contextlib.contextmanager
def writing_scores(
    file: Location, concepts: Sequence[str], notes: ScoreNotes
) -> Iterator[ScoreWriter]:
    with writing(file, SCORES) as writer:
        yield ScoreWriter(writer, concepts, notes)
        writer.add_key_value_metadata({_KEY: msgspec.json.encode(notes)})


def read_notes(file: Location) -> ScoreNotes | None:
    """None for another tool's file."""
    with opened(file) as content:
        notes = (content.metadata.metadata or {}).get(_KEY)
    return msgspec.json.decode(notes, type=ScoreNotes) if notes else None
