import json
import shutil
from pathlib import Path

import conceptdet
from tests.commands import read_run


def test_each_concept_comes_with_training_images_that_carry_it(cli, trained, sample):
    model, image = trained("fusion-cedd", "k=5"), sample / "train/train7_1.jpg"
    explanation = json.loads(cli("explain", image, "--model", model, "--json").out)
    labels = read_run(sample / "train_concepts.csv")
    [prediction] = conceptdet.load(model).predict(image)
    assert tuple(evidence["concept"] for evidence in explanation["concepts"]) == prediction.concepts
    for evidence in explanation["concepts"]:
        assert [evidence["concept"] in labels[one["id"]] for one in evidence["similar"]] == [
            True
        ] * 3
    assert explanation["concepts"][0]["similar"][0]["id"] == "train7_1"


def test_the_page_shows_the_images_and_keeps_a_hostile_name_as_text(cli, trained, sample):
    image = shutil.copy(sample / "test/test0_1.jpg", "<script>.jpg")
    cli("explain", image, "--model", trained(), "--examples", "1", "--report", "page.html")
    page = Path("page.html").read_text()
    assert "&lt;script&gt;.jpg" in page
    assert "<script>" not in page
    assert page.count('<img src="data:image/') == 3


def test_an_unreadable_image_is_told_in_a_sentence(cli, trained):
    Path("empty.jpg").touch()
    assert "empty file" in cli("explain", "empty.jpg", "--model", trained(), expect=2).err
