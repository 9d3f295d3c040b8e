"""combSUM over score files, and picking concepts from its result, as stages."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from conceptdet.errors import InputError
from conceptdet.images.naming import natural_key
from conceptdet.labels.concepts import Spellings
from conceptdet.scorers.contract import NO_SCORE
from conceptdet.scorers.fusion import comb_sum
from conceptdet.scorers.picking import MOST_CONCEPTS, Picking, pick, rank
from conceptdet.spark.engine import Batches, Engine, transform
from conceptdet.storage.location import Location
from conceptdet.storage.score_files import read_notes
from conceptdet.storage.tables import SCORES, read_batches

RANKINGS = pa.schema(
    {"id": pa.string(), "concepts": pa.list_(pa.string()), "scores": pa.list_(pa.float32())}
)
"""An image's concepts and their scores, best first."""

_OPINIONS = pa.schema(
    [*RANKINGS, ("source", pa.int32()), ("is_cut", pa.bool_()), ("order", pa.string())]
)
_ROWS_A_READ = 2**18


def read_scores(engine: Engine, sources: Sequence[Sequence[Location]]) -> DataFrame:
    """The score files of each source, as lists by image: a row an image, not one a score."""
    files = [(number, file) for number, source in enumerate(sources) for file in source]
    return engine.generate(_opinions, files, _OPINIONS)


def fuse_scores(opinions: DataFrame, weights: Sequence[float]) -> DataFrame:
    """`RANKINGS` by the weighted sum of what `read_scores` gave, in natural order of id."""
    gathered = F.collect_list(F.struct("source", "is_cut", "concepts", "scores")).alias("opinions")
    images = opinions.groupBy("order", "id").agg(gathered).orderBy("order")
    return transform(images, partial(_fuse, weights), RANKINGS)


def gaps(opinions: DataFrame, sources: int) -> tuple[int, int, list[str]]:
    """How many images some source lacks, how many there are, and two such ids."""
    counts = opinions.groupBy("id").agg(F.count_distinct("source").alias("sources"))
    lacking = F.when(F.col("sources") < sources, F.col("id"))
    [row] = counts.agg(F.count(lacking), F.count("id"), F.min(lacking), F.max(lacking)).collect()
    return row[0], row[1], sorted({row[2], row[3]} - {None})


def pick_concepts(rankings: DataFrame, picking: Picking) -> DataFrame:
    """`RANKINGS` cut down to the concepts that the rule picks."""
    return transform(rankings, partial(_pick, picking), RANKINGS)


def padded(scores: Sequence[Sequence[float]], width: int = MOST_CONCEPTS) -> np.ndarray:
    """Rankings' scores as a matrix whose columns are places in the ranking."""
    matrix = np.full((len(scores), width), NO_SCORE, np.float32)
    for row, values in zip(matrix, scores, strict=True):
        row[: len(values)] = values
    return matrix


def _opinions(source_and_file: tuple[int, Location]) -> Batches:
    source, file = source_and_file
    notes = read_notes(file)
    is_cut = bool(notes and notes.is_cut)

    def with_keys(ids: list[str], concepts: object, scores: object) -> pa.RecordBatch:
        keys = [[source] * len(ids), [is_cut] * len(ids), [natural_key(id) for id in ids]]
        return pa.record_batch([ids, concepts, scores, *keys], schema=_OPINIONS)

    for batch in read_batches(file, SCORES, _ROWS_A_READ):
        if not pc.all(pc.is_finite(batch["score"])).as_py():
            raise InputError(f"{file} has a score that is not a finite number; drop those rows")
        lists = pa.table(batch).group_by("id").aggregate([("concept", "list"), ("score", "list")])
        concepts, scores = (lists[name].combine_chunks() for name in ("concept_list", "score_list"))
        yield with_keys(lists["id"].to_pylist(), concepts, scores)
    if notes and notes.unscored:
        yield with_keys(notes.unscored, *[[[]] * len(notes.unscored)] * 2)


def _fuse(weights: Sequence[float], batches: Batches) -> Batches:
    for batch in batches:
        images = zip(batch["id"].to_pylist(), batch["opinions"], strict=True)
        rows = [_ranking(id, opinions.as_py(), weights) for id, opinions in images]
        yield pa.RecordBatch.from_pylist(rows, RANKINGS)


def _ranking(id: str, opinions: list[dict], weights: Sequence[float]) -> dict[str, object]:
    # Tools differ in the case of a concept; the first source's spelling is kept.
    spellings = Spellings()
    opinions.sort(key=lambda opinion: opinion["source"])
    named = [[spellings[concept] for concept in opinion["concepts"]] for opinion in opinions]
    concepts = sorted(set(spellings.values()))
    column = {concept: number for number, concept in enumerate(concepts)}
    scores = np.full((len(weights), 1, len(concepts)), NO_SCORE, np.float32)
    for opinion, names in zip(opinions, named, strict=True):
        scores[opinion["source"], 0, [column[name] for name in names]] = opinion["scores"]
    if (scores != NO_SCORE).sum() < sum(map(len, named)):
        raise InputError(f'one of the sources scores a concept of "{id}" twice; keep one score')
    for source in {opinion["source"] for opinion in opinions if opinion["is_cut"]}:
        # What was cut off lies below all that was kept, so among negative margins it is no 0.
        is_kept = scores[source] != NO_SCORE
        scores[source][~is_kept] = scores[source].min(where=is_kept, initial=0)
    [best], [fused] = rank(comb_sum(list(scores), weights), MOST_CONCEPTS)
    return {"id": id, "concepts": [concepts[number] for number in best], "scores": fused}


def _pick(picking: Picking, batches: Batches) -> Batches:
    for batch in batches:
        rows = batch.to_pylist()
        picked = pick(padded([row["scores"] for row in rows]), picking)
        for row, places in zip(rows, picked, strict=True):
            del row["concepts"][len(places) :], row["scores"][len(places) :]
        yield pa.RecordBatch.from_pylist(rows, RANKINGS)
