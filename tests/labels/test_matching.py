import pytest

from conceptdet.errors import InputError
from conceptdet.labels.matching import match_ids, match_key, match_labels
from conceptdet.labels.reader import parse_labels

IMAGES = ["007", "1.2.840.99", "a", "x/a", "x/y/b", "x/c", "y/c", "d.png", "re\u0301", "e "]


def table(text, source="f"):
    return parse_labels(text, source)


@pytest.mark.parametrize(
    ("label", "image"),
    [
        ("007.JPG", "007"),
        ("1.2.840.99", "1.2.840.99"),
        ("1.2.840.99.dcm", "1.2.840.99"),
        ("a.png", "a"),
        ("./x/a.png", "x/a"),
        ("b", "x/y/b"),
        ("y\\b.tif", "x/y/b"),
        ("d.png", "d.png"),
        ("d.png.jpg", "d.png"),
        ("r\xe9", "re\u0301"),
        ("e", "e "),
    ],
)
def test_a_label_finds_its_image_and_shares_its_key(label, image):
    assert match_labels([table(f"{label},x")], IMAGES, "dir") == {image: ("x",)}
    assert match_key(label) == match_key(image)


@pytest.mark.parametrize("label", ["7", "1.2.840", "z/a", "A", "a.txt"])
def test_a_near_miss_is_no_match(label):
    assert match_ids([label, "a"], IMAGES, "f") == [None, "a"]


def test_an_id_that_fits_two_folders_is_refused():
    with pytest.raises(InputError, match='f line 2: "c" could be "x/c" or "y/c"'):
        match_labels([table("a,x\nc,x")], IMAGES, "dir")


def test_labels_without_an_image_are_counted_and_listed(caplog):
    assert list(match_labels([table("b,x\ngone,x\na,")], IMAGES, "dir")) == ["a", "x/y/b"]
    assert 'no image under dir for 1 label: "gone" (line 2)' in caplog.text


def test_if_most_have_no_image_the_error_shows_an_id_from_each_side():
    with pytest.raises(InputError, match=r'2 of its 3 labels .* line 1, it has "p".* like "007"'):
        match_labels([table("p,x\nq,x\na,x")], IMAGES, "dir")
    with pytest.raises(InputError, match=r'2 of its 3 ids .* it has "p".* like "007"'):
        match_ids(["p", "q", "a"], IMAGES, "f")


def test_tables_are_merged_with_one_spelling_of_each_concept():
    tables = [table("a,Lung"), table("a.png,LUNG;rib\nb,lung")]
    assert match_labels(tables, IMAGES, "dir") == {"a": ("Lung", "rib"), "x/y/b": ("Lung",)}
