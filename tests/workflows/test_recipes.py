import pytest

from conceptdet.config.presets import CONF
from conceptdet.errors import InputError
from conceptdet.recipe import Recipe
from conceptdet.workflows.recipes import load_recipe, sweep

OWN = '[[members]]\nfeature = "cedd"\nscorer = "pknn"\n\n[pknn]\nk = 7\n'


@pytest.mark.parametrize("preset", sorted(path.stem for path in (CONF / "presets").glob("*.toml")))
def test_a_preset_is_the_same_after_its_table_is_stored(preset):
    recipe = load_recipe(preset)
    assert Recipe.of(preset, recipe.table()) == recipe


@pytest.mark.parametrize("assignment", ["pknn.k=5", "k=5", " PKNN.K = 5"])
def test_a_setting_is_changed_by_its_full_or_short_name(assignment):
    assert load_recipe("pknn-cedd", [assignment]).scorers["pknn"].k == 5


@pytest.mark.parametrize(
    ("config", "assignments", "message"),
    [
        ("pknn-ced", [], "nearest: pknn-cedd"),
        ("pknn-cedd", ["pknn.kk=5"], r"nearest: pknn\.k\)"),
        ("pknn-cedd", ["k=0"], ">= 1"),
        ("pknn-cedd", ["k=many"], "Expected `int`"),
        ("pknn-cedd", ["k"], "KEY=VALUE"),
        ("fusion-cedd", ["sample_images=5"], "ambiguous"),
        ("default", ["count=5"], "rule=top"),
        ("default", ["threshold=0.3"], "rule=threshold"),
        ("absent.toml", [], "does not exist"),
    ],
)
def test_a_wrong_call_names_its_cause(config, assignments, message):
    with pytest.raises(InputError, match=message):
        load_recipe(config, assignments)


@pytest.mark.parametrize(
    "text",
    [OWN, "\ufeff" + OWN, OWN.replace("\n", "\r\n"), OWN.upper(), OWN.replace("7", '"7"')],
    ids=["plain", "byte order mark", "CRLF", "capitals", "quoted number"],
)
def test_a_file_as_people_save_it_gives_the_clean_recipe(tmp_path, text):
    (tmp_path / "own.toml").write_bytes(text.encode())
    recipe = load_recipe(str(tmp_path / "own.toml"))
    assert (recipe.name, list(recipe.features), recipe.scorers["pknn"].k) == ("own", ["cedd"], 7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("My settings\n" + OWN, "not valid TOML.*line 1"),
        (OWN.replace("[pknn]", "[pkn]"), "nearest: pknn"),
        (OWN.replace("k = 7", "kk = 7"), 'unknown setting "kk"'),
        (OWN + "[dsift]\nwords = 9\n", r"no member uses \[dsift\]"),
        (OWN + "K = 8\n", "twice"),
        ("", "members"),
    ],
)
def test_a_faulty_file_names_its_cause(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(str(tmp_path / "own.toml"))


def test_a_sweep_applies_each_value_to_the_presets_that_have_the_setting():
    recipes = sweep(["pknn-cedd", "sift-perceptron"], ["k=5,9", "seed=3"])
    assert [recipe.name for recipe in recipes] == [
        "pknn-cedd_k=5",
        "pknn-cedd_k=9",
        "sift-perceptron",
    ]
    assert [recipe.scorers["pknn"].k for recipe in recipes[:2]] == [5, 9]
    assert {recipe.seed for recipe in recipes} == {3}
