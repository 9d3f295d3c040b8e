import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conceptdet.images.naming import image_id, is_skipped, natural_key


@pytest.mark.parametrize(
    "path, id",
    [
        ("a/b.JPG", "a/b"),
        ("1.2.840.99", "1.2.840.99"),
        ("1.2.840.99.dcm", "1.2.840.99"),
        ("a.jpg.png", "a.jpg"),
        ("a.png/IM1", "a.png/IM1"),
        ("a/.png", "a/.png"),
        ("_x: [1], 50% #é.tiff", "_x: [1], 50% #é"),
    ],
)
def test_an_id_is_the_path_less_an_image_extension(path, id):
    assert image_id(path) == id


def test_only_a_systems_own_files_are_skipped_by_name():
    assert all(map(is_skipped, [".DS_Store", "a/._b.jpg", "a/Thumbs.db", "DICOMDIR", "dicomdir"]))
    assert not any(map(is_skipped, [".a.jpg", "_a.jpg", "._a/b.jpg", "scan.txt", "IM1"]))


def test_numbers_are_ordered_by_value_in_python_and_in_arrow():
    ids = ["007", "7", "7a", "10", "a", "a 1", "a2", "a_2", "a_2_9", "a_2_10", "a_10", "b", "é"]
    keys = [natural_key(id) for id in ids]
    assert sorted(keys) == pa.array(keys[::-1]).sort().to_pylist() == keys


@given(st.lists(st.tuples(st.integers(0, 10**30), st.integers(0, 20)), unique=True))
def test_natural_order_is_the_order_of_the_numbers(pairs):
    assert sorted(pairs, key=lambda pair: natural_key(f"x{pair[0]}.{pair[1]}")) == sorted(pairs)


@given(st.sets(st.text("01a\x01", max_size=4)))
def test_distinct_ids_have_distinct_keys(ids):
    assert len({natural_key(id) for id in ids}) == len(ids)
