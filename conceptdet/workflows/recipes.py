"""From `--config` and `--set` to recipes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import PurePosixPath

from conceptdet.config.presets import parse_assignment, read_table
from conceptdet.errors import InputError, nearest
from conceptdet.recipe import Recipe
from conceptdet.storage.text import read_text

MOST_RECIPES = 200


def load_recipe(config: str, assignments: Sequence[str] = ()) -> Recipe:
    table = read_table(config, "presets", read_text)
    checked = Recipe.of(config, table)
    return replace(checked, name=PurePosixPath(config).stem).changed(assignments)


def sweep(configs: Sequence[str], assignments: Sequence[str]) -> list[Recipe]:
    """A recipe for each preset and each combination of the values in `KEY=a,b,c`.

    A setting applies to the presets that have it.
    """
    presets = [load_recipe(config) for config in dict.fromkeys(configs)]
    choices = [_choices(assignment, presets) for assignment in assignments]
    recipes: dict[str, Recipe] = {}
    for preset in presets:
        own = [(key, values) for key, values in choices if preset.keys_matching(key)]
        for values in product(*(values for _, values in own)):
            chosen = [f"{key}={value}" for (key, _), value in zip(own, values, strict=True)]
            swept = [text for text, (_, all) in zip(chosen, own, strict=True) if len(all) > 1]
            name = "_".join([preset.name, *swept]).replace("/", "-")
            if name in recipes or name in ("results", "constant"):
                raise InputError(f'the name "{name}" is taken; rename that configuration file')
            if len(recipes) == MOST_RECIPES:
                raise InputError(f"that is over {MOST_RECIPES} runs; sweep fewer values at a time")
            recipes[name] = replace(preset.changed(chosen), name=name)
    return list(recipes.values())


def _choices(assignment: str, presets: Sequence[Recipe]) -> tuple[str, list[str]]:
    key, value = parse_assignment(assignment)
    if not any(preset.keys_matching(key) for preset in presets):
        known = {key for preset in presets for key in preset.keys}
        raise InputError(f'--set: no preset here has a setting "{key}"{nearest(key, known)}')
    if isinstance(value, list):
        return key, [assignment.partition("=")[2]]
    return key, list(dict.fromkeys(part.strip() for part in value.split(",")))
