"""Making the features that recipes name: plain, learnt from a sample, or from a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import xxhash

from conceptdet.config.presets import parse_assignment
from conceptdet.config.settings import parse_settings
from conceptdet.errors import InputError
from conceptdet.features.contract import Feature, LearntFeature, PretrainedFeature
from conceptdet.features.registry import feature_class
from conceptdet.recipe import Recipe
from conceptdet.spark.engine import Engine
from conceptdet.spark.learning import Lesson, learn_features
from conceptdet.storage.location import Location
from conceptdet.storage.weights import checkpoint_reader
from conceptdet.workflows.accounts import Row


@dataclass(frozen=True)
class ReadyFeature:
    feature: Feature
    seconds: float = 0.0
    """Spent on learning it."""


class FeatureShelf:
    """Each distinct feature of some recipes, made once. Checkpoints are read on creation, so that
    a missing one is told before Spark starts."""

    def __init__(self, recipes: Sequence[Recipe]) -> None:
        self._ready: dict[tuple[str, Any, int], ReadyFeature | None] = {}
        for recipe in recipes:
            for name, settings in recipe.features.items():
                if (key := (name, settings, recipe.seed)) not in self._ready:
                    feature = feature_without_training(name, settings)
                    self._ready[key] = ReadyFeature(feature) if feature else None

    def learn(self, engine: Engine, files: Sequence[Row]) -> None:
        lessons = {}
        for key in [key for key, ready in self._ready.items() if ready is None]:
            name, settings, seed = key
            if issubclass(kind := feature_class(name), LearntFeature):
                lessons[key] = Lesson(kind, settings, seed)
            else:
                weights = _train_autoencoder(engine, files)
                self._ready[key] = ReadyFeature(pretrained_feature(name, settings, weights))
        learnt = learn_features(engine, list(lessons.values()), files)
        for key, lesson in lessons.items():
            state, seconds = learnt[lesson]
            self._ready[key] = ReadyFeature(lesson.kind(lesson.settings, state), seconds)

    def of(self, recipe: Recipe) -> dict[str, ReadyFeature]:
        found = {name: self._ready[name, s, recipe.seed] for name, s in recipe.features.items()}
        return {name: ready for name, ready in found.items() if ready}

    @property
    def features(self) -> list[Feature]:
        ready = filter(None, self._ready.values())
        return list({one.feature.fingerprint: one.feature for one in ready}.values())


def named_feature(name: str, assignments: Sequence[str] = ()) -> Feature:
    """A feature that needs no model, with its default settings but for `--set`."""
    values = {key.removeprefix(f"{name}."): v for key, v in map(parse_assignment, assignments)}
    settings = parse_settings(feature_class(name).schema, values, f"--set for {name}")
    if feature := feature_without_training(name, settings):
        return feature
    raise InputError(f"{name} is learnt from images; give --model a model that was trained with it")


def feature_without_training(name: str, settings: Any) -> Feature | None:
    """The feature, or None if it must first be learnt from images."""
    kind = feature_class(name)
    if issubclass(kind, PretrainedFeature):
        return pretrained_feature(name, settings, settings.weights) if settings.weights else None
    return None if issubclass(kind, LearntFeature) else kind(settings, {})


def pretrained_feature(name: str, settings: Any, weights: str) -> Feature:
    kind = feature_class(name)
    assert issubclass(kind, PretrainedFeature)
    return kind(
        settings, kind.read_weights(settings, checkpoint_reader(weights, f"{name}.weights"))
    )


def _train_autoencoder(engine: Engine, files: Sequence[Row]) -> str:
    from conceptdet.workflows.train_autoencoder import train_for_preset

    signature = repr([(file["uri"], file["size"], file["modified"]) for file in files])
    folder = engine.cache.root / "autoencoders" / xxhash.xxh3_128_hexdigest(signature.encode())
    train_for_preset([Location(file["uri"]) for file in files], folder)
    return folder.uri
