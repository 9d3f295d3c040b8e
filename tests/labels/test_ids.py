import pytest

from conceptdet.errors import InputError
from conceptdet.labels.ids import parse_ids


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("b\r\n\r\n a.JPG \r\n007\r\nb\r\n", ["b", "a.JPG", "007"]),
        ("ID\nb\na\n", ["b", "a"]),
        ("The test set\n\nimage_id\nb\na\n", ["b", "a"]),
        ("b\nimage\na\n", ["b", "image", "a"]),
        ('b\nSmith, J\n"Doe, K"\nc\n', ["b", "Smith, J", "Doe, K", "c"]),
        ("ID,Caption,Licence\nb,A chest,CC0\n", ["b"]),
        ("b\nc\na,C0040405\n", ["b", "c", "a"]),
    ],
)
def test_ids_keep_their_order_and_spelling(text, ids):
    assert parse_ids(text, "f") == ids


def test_a_list_without_ids_is_refused():
    with pytest.raises(InputError, match="f names no image"):
        parse_ids("ID\n\n", "f")
