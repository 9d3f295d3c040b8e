"""`extract`: a folder of images to one feature's vectors, as Parquet."""

from collections.abc import Sequence
from dataclasses import dataclass

from conceptdet.autoencoder import WEIGHTS_FILE
from conceptdet.errors import InputError
from conceptdet.features.contract import Feature
from conceptdet.features.registry import feature_class
from conceptdet.spark.extraction import VectorColumn, describe
from conceptdet.spark.scoring import vector_batches
from conceptdet.spark.session import open_engine
from conceptdet.storage.listing import check_root
from conceptdet.storage.location import Location
from conceptdet.storage.model import load_model
from conceptdet.storage.tables import VECTORS, table_in, writing
from conceptdet.workflows.accounts import Accounts
from conceptdet.workflows.features import named_feature, pretrained_feature

FILE_NAME = "vectors.parquet"


@dataclass(frozen=True, kw_only=True)
class ExtractJob:
    images: str
    feature: str
    out: str
    model: str | None = None
    assignments: Sequence[str] = ()
    master: str | None = None
    cache: str | None = None


def extract(job: ExtractJob) -> Accounts:
    root, file = Location.of(job.images), table_in(Location.of(job.out), FILE_NAME)
    check_root(root)
    feature, accounts = _feature(job), Accounts()
    with open_engine(job.master, job.cache) as engine:
        if engine.cache.root.uri.startswith(f"{file.parent}/"):
            raise InputError(f"the cache, which is Parquet too, is under {file.parent}; move one")
        listing = accounts.list_images(engine, root)
        described = describe(engine, listing.files, [feature], listing.count)
        rows = accounts.images(engine.stream(described, "Writing"))
        with writing(file, VECTORS) as writer:
            for batch in vector_batches(VectorColumn.of(feature), rows):
                writer.write_batch(batch)
    return accounts


def _feature(job: ExtractJob) -> Feature:
    kind = feature_class(job.feature)
    if job.model is None:
        return named_feature(job.feature, job.assignments)
    if job.assignments:
        raise InputError("--set cannot change a model's feature; give one or the other")
    folder = Location.of(job.model)
    if job.feature == "autoencoder" and (folder / WEIGHTS_FILE).exists():
        return pretrained_feature(job.feature, kind.schema(), folder.uri)
    return load_model(folder).features.get(job.feature) or named_feature(job.feature)
