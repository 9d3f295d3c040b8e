"""`train`: labelled images to a model folder."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from conceptdet.errors import InputError
from conceptdet.features.given import check_given
from conceptdet.labels.names import names_for, parse_names
from conceptdet.recipe import Recipe
from conceptdet.scorers.registry import scorer_class
from conceptdet.scorers.tuning import Member, fit_members
from conceptdet.spark.engine import Engine
from conceptdet.spark.extraction import VectorColumn, describe, readable_table
from conceptdet.spark.learning import gather_vectors
from conceptdet.spark.listing import frame_of
from conceptdet.spark.session import open_engine
from conceptdet.storage.listing import check_root
from conceptdet.storage.location import Location
from conceptdet.storage.model import (
    Model,
    TrainingImages,
    check_destination,
    save_model,
    training_set,
)
from conceptdet.storage.text import read_text
from conceptdet.workflows.accounts import Accounts
from conceptdet.workflows.features import FeatureShelf
from conceptdet.workflows.recipes import load_recipe
from conceptdet.workflows.selection import Labelled, find_labelled, read_label_tables

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TrainingInput:
    """What `train` and `compare` both take."""

    images: Sequence[str]
    labels: Sequence[str]
    assignments: Sequence[str] = ()
    groups: str | None = None
    names: str | None = None
    vectors: str | None = None
    master: str | None = None
    cache: str | None = None

    def checked_roots(self) -> list[Location]:
        roots = [Location.of(folder) for folder in self.images]
        for root in roots:
            check_root(root)
        return roots

    def read_names(self) -> dict[str, str]:
        return parse_names(read_text(self.names), self.names) if self.names else {}


@dataclass(frozen=True, kw_only=True)
class TrainJob(TrainingInput):
    model: str
    config: str = "default"
    overwrite: bool = False


@dataclass(frozen=True)
class Trained:
    models: list[Model]
    """One a recipe. Their vectors lie in the engine's scratch folder until they are saved."""
    seconds: list[float]
    """For each, the time of learning its features and fitting its scorers."""
    rows: pa.Table
    """The `readable_table` of the images that were used."""


def train(job: TrainJob) -> Model:
    folder = Location.of(job.model)
    recipe = load_recipe(job.config, job.assignments)
    check_given(recipe.features, job.vectors)
    check_destination(folder, job.overwrite)
    roots, tables, names = job.checked_roots(), read_label_tables(job.labels), job.read_names()
    shelf, accounts = FeatureShelf([recipe]), Accounts()
    with open_engine(job.master, job.cache) as engine:
        labelled = find_labelled(engine, roots, tables, job.groups, accounts)
        [model] = fit_models(engine, [recipe], shelf, labelled, job.vectors, accounts).models
        model = replace(model, names=names_for(model.images.concepts, names))
        check_destination(folder, job.overwrite)
        model = save_model(model, folder)
    log.info("%s.", accounts)
    return model


def fit_models(
    engine: Engine,
    recipes: Sequence[Recipe],
    shelf: FeatureShelf,
    labelled: Labelled,
    vectors: str | None,
    accounts: Accounts,
) -> Trained:
    """Train several recipes, extracting each of their features once."""
    shelf.learn(engine, labelled.files)
    files = frame_of(engine, labelled.files)
    described = describe(engine, files, shelf.features, len(labelled.files), vectors)
    columns = [VectorColumn.of(feature) for feature in shelf.features]
    rows = readable_table(accounts.images(engine.stream(described, "Extracting")), columns)
    images = _training_images(rows, labelled)
    blocks = gather_vectors(engine, rows, columns)

    trained = Trained([], [], rows)
    for recipe in recipes:
        start, ready = time.perf_counter(), shelf.of(recipe)
        features = {name: one.feature for name, one in ready.items()}
        own = {name: blocks[VectorColumn.of(feature)] for name, feature in features.items()}
        members = [
            Member(
                scorer_class(member.scorer),
                recipe.scorers[member.scorer],
                training_set(member.feature, own[member.feature], images, recipe.seed),
                member.weight,
            )
            for member in recipe.members
        ]
        states, decision = fit_members(members, recipe.picking, engine)
        trained.models.append(Model(recipe, features, images, own, states, decision))
        trained.seconds.append(time.perf_counter() - start + sum(r.seconds for r in ready.values()))
    return trained


def _training_images(rows: pa.Table, labelled: Labelled) -> TrainingImages:
    ids = rows["id"].to_pylist()
    concepts = sorted({concept for id in ids for concept in labelled.labels[id]})
    if not concepts:
        raise InputError("no image that has a concept could be read; see the failures above")
    column = {concept: number for number, concept in enumerate(concepts)}
    table = {
        "id": ids,
        "uri": rows["uri"],
        "concepts": [sorted(map(column.__getitem__, labelled.labels[id])) for id in ids],
        "group": [labelled.groups[id] for id in ids],
    }
    return TrainingImages.of(pa.table(table), concepts)
