"""The stages of training that read images or the cache: features' samples, and vector blocks."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from conceptdet.blocks import BLOCK_ROWS, Arrays
from conceptdet.config.settings import Settings
from conceptdet.errors import InputError
from conceptdet.features.contract import LearntFeature
from conceptdet.images import READER_VERSION
from conceptdet.spark.engine import Engine
from conceptdet.spark.extraction import VectorColumn
from conceptdet.spark.reading import Failure, decoding, fetch_all
from conceptdet.storage.arrays import StoredBlock, stack
from conceptdet.storage.location import Location

_PICTURES_A_BLOCK = 50
"""Fixed, so that a learner's sums are merged in the same order on any cluster."""

File = dict[str, Any]


@dataclass(frozen=True)
class Lesson:
    """A feature that is to be learnt."""

    kind: type[LearntFeature]
    settings: Settings
    seed: int

    def sample_of(self, files: Sequence[File]) -> list[File]:
        """Chosen by a hash of the id: more or other labels leave most of the sample as it is."""
        drawn = sorted(files, key=lambda file: (self.draw(file), file["uri"]))
        return drawn[: self.kind.sample_size(self.settings)]

    def draw(self, file: File) -> int:
        return xxhash.xxh3_64_intdigest(file["id"].encode(), self.seed)

    def cache_key(self, sample: Sequence[File]) -> str:
        files = [(file["id"], file["uri"], file["size"], file["modified"]) for file in sample]
        kind = [self.kind.__name__, self.kind.version, READER_VERSION]
        return xxhash.xxh3_128_hexdigest(
            msgspec.json.encode([kind, self.settings, self.seed, files])
        )


def learn_features(
    engine: Engine, lessons: Sequence[Lesson], files: Sequence[File]
) -> dict[Lesson, tuple[Arrays, float]]:
    """Each feature's state, from the cache or learnt now, and the seconds that it took."""
    samples = {lesson: lesson.sample_of(files) for lesson in lessons}
    states = {lesson: engine.cache.read_state(lesson.cache_key(s)) for lesson, s in samples.items()}
    learnt = {lesson: (state, 0.0) for lesson, state in states.items() if state is not None}
    for seed in dict.fromkeys(lesson.seed for lesson in lessons):
        # With one seed the samples start alike, so that a picture is decoded once for them all.
        sizes = {ls: len(s) for ls, s in samples.items() if ls.seed == seed and ls not in learnt}
        longest = max((samples[lesson] for lesson in sizes), key=len, default=[])
        starts = range(0, len(longest), _PICTURES_A_BLOCK)
        step = partial(_sample_block, engine.scratch / "samples", sizes, longest)
        results = list(engine.map(step, starts, "Sampling"))
        for number, lesson in enumerate(sizes):
            start = time.perf_counter()
            blocks = [block for result in results if (block := result.blocks[number])]
            if not blocks:
                raise InputError(f"none of the training images can be read ({results[0].failure})")
            state = lesson.kind.learn(lesson.settings, stack(blocks), engine, seed)
            if all(result.is_complete for result in results):
                engine.cache.write_state(lesson.cache_key(samples[lesson]), state)
            sampling = sum(result.seconds[number] for result in results) / engine.workers
            learnt[lesson] = state, sampling + time.perf_counter() - start
    return learnt


@dataclass
class _Sampled:
    blocks: list[StoredBlock | None]
    seconds: list[float]
    failure: str = ""
    is_complete: bool = True
    """False if a file could not be fetched, in which case another run might learn otherwise."""


def _sample_block(
    folder: Location, sizes: Mapping[Lesson, int], sample: Sequence[File], start: int
) -> _Sampled:
    files = sample[start : start + _PICTURES_A_BLOCK]
    rows: list[list[np.ndarray]] = [[] for _ in sizes]
    result = _Sampled([], [0.0] * len(sizes))
    contents = fetch_all((file["uri"], file["size"]) for file in files)
    with decoding() as decode:
        for place, (file, data) in enumerate(zip(files, contents, strict=True), start):
            result.is_complete &= not isinstance(data, Failure)
            picture = data if isinstance(data, Failure) else decode(data, file["uri"])
            if isinstance(picture, Failure):
                result.failure = f"{file['path']}: {picture.reason}"
                continue
            for number, (lesson, size) in enumerate(sizes.items()):
                if place < size:
                    began, rng = time.perf_counter(), np.random.default_rng(lesson.draw(file))
                    rows[number].append(lesson.kind.sample(lesson.settings, picture, size, rng))
                    result.seconds[number] += time.perf_counter() - began
    result.blocks = [_stored(folder, np.concatenate(parts)) if parts else None for parts in rows]
    return result


def gather_vectors(
    engine: Engine, described: pa.Table, columns: Sequence[VectorColumn]
) -> dict[VectorColumn, list[StoredBlock]]:
    """The vectors of a `readable_table`, in its order, as blocks of fixed size."""
    needed = described.select(["id", "hash", *(column.name for column in columns)])
    starts = range(0, len(needed), BLOCK_ROWS)
    batch = pa.concat_batches(needed.to_batches())
    parts = [batch.take(np.arange(start, min(start + BLOCK_ROWS, len(batch)))) for start in starts]
    folder = engine.scratch / "vectors"

    def gather(rows: pa.RecordBatch) -> list[StoredBlock]:
        return [_stored(folder, column.read(rows)) for column in columns]

    blocks = list(engine.map(gather, parts, "Gathering vectors"))
    return {column: [block[number] for block in blocks] for number, column in enumerate(columns)}


def _stored(folder: Location, array: np.ndarray) -> StoredBlock:
    return StoredBlock.write(folder / f"{uuid.uuid4().hex}.npy", array)
