"""`predict`: a folder of images to a run file, and to scores if they are asked for."""

import contextlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from conceptdet.errors import InputError
from conceptdet.features.given import check_given
from conceptdet.labels.ids import parse_ids
from conceptdet.labels.runs import DEFAULT_FORM
from conceptdet.labels.wording import counted
from conceptdet.scorers.picking import Picking
from conceptdet.spark.extraction import describe
from conceptdet.spark.listing import frame_of
from conceptdet.spark.scoring import DETECTIONS, detecting
from conceptdet.spark.session import open_engine
from conceptdet.storage import score_files
from conceptdet.storage.listing import check_root
from conceptdet.storage.location import Location
from conceptdet.storage.model import Model, load_model
from conceptdet.storage.runs import check_run_destination, is_submission, write_run
from conceptdet.storage.tables import table_in
from conceptdet.storage.text import read_text
from conceptdet.workflows.accounts import Accounts, Row, rows_of
from conceptdet.workflows.selection import find_wanted

log = logging.getLogger(__name__)

_ROWS_A_WRITE = 256
_NO_IMAGE: Row = {"concepts": [], "ranked": [], "ranked_scores": []}


@dataclass(frozen=True, kw_only=True)
class PredictJob:
    images: str
    model: str
    out: str
    ids: str | None = None
    scores: str | None = None
    scores_per_image: int = 1000
    form: str = DEFAULT_FORM
    vectors: str | None = None
    master: str | None = None
    cache: str | None = None


def predict(job: PredictJob) -> Accounts:
    root, out = Location.of(job.images), Location.of(job.out)
    check_root(root)
    check_run_destination(out, job.ids)
    scores = table_in(Location.of(job.scores), score_files.FILE_NAME) if job.scores else None
    wanted = parse_ids(read_text(job.ids), job.ids) if job.ids else None
    model = load_model(Location.of(job.model))
    check_given(model.features, job.vectors)
    accounts = Accounts()
    with open_engine(job.master, job.cache) as engine, contextlib.ExitStack() as outputs:
        if wanted is None:
            listing = accounts.list_images(engine, root)
            files, count = listing.files, listing.count
        else:
            found, meant = find_wanted(engine, root, wanted, str(job.ids), accounts)
            files, count = frame_of(engine, found), len(found)
        described = describe(engine, files, list(model.features.values()), count, job.vectors)
        depth = job.scores_per_image + 1 if scores else int(is_submission(out))
        detections = engine.stream(described, "Scoring", detecting(engine, [model], depth))

        rows: Iterable[Row] = _at_least_one(rows_of(accounts.images(detections)), root)
        if wanted is not None:
            by_id = {row["id"]: row for row in rows}
            rows = (by_id.get(image, _NO_IMAGE) | {"id": id} for id, image in meant.items())
        if scores:
            notes = _notes(model, job.scores_per_image)
            writing = score_files.writing_scores(scores, model.images.concepts, notes)
            rows = _saving_scores(rows, outputs.enter_context(writing))
        if is_submission(out):
            rows = _never_empty(rows, model)
        write_run(out, ((row["id"], row["concepts"]) for row in rows), job.form)
    return accounts


def _at_least_one(rows: Iterator[Row], root: Location) -> Iterator[Row]:
    if (first := next(rows, None)) is None:
        raise InputError(f"none of the files under {root} is an image; check the folder")
    yield first
    yield from rows


def _notes(model: Model, depth: int) -> score_files.ScoreNotes:
    usual = Picking("top").resolved(model.images.labels)
    return score_files.ScoreNotes(model.decision.picking, usual.count, depth)


def _saving_scores(rows: Iterable[Row], writer: score_files.ScoreWriter) -> Iterator[Row]:
    remaining = iter(rows)
    while chunk := list(islice(remaining, _ROWS_A_WRITE)):
        batch = pa.RecordBatch.from_pylist(chunk, DETECTIONS)
        writer.write(batch["id"], batch["ranked"], batch["ranked_scores"])
        yield from chunk


def _never_empty(rows: Iterable[Row], model: Model) -> Iterator[Row]:
    """The task's checker refuses an image without concepts."""
    concepts: Sequence[str] = model.images.concepts
    commonest = int(model.images.labels.sum(axis=0).argmax())
    best = unscored = 0
    for row in rows:
        if not row["concepts"]:
            best, unscored = best + bool(row["ranked"]), unscored + (not row["ranked"])
            row = row | {"concepts": [concepts[next(iter(row["ranked"]), commonest)]]}
        yield row
    if best or unscored:
        log.info(
            "A submission may have no empty cell: %s got the best-scoring concept, "
            "and %s got the commonest, %s.",
            counted(best, "image"),
            counted(unscored, "unreadable image"),
            concepts[commonest],
        )
