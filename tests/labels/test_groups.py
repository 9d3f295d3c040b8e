import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conceptdet.errors import InputError
from conceptdet.labels.groups import default_groups, groups_by_pattern, groups_from_table, hold_out

IDS = ["p2-a", "p1-a", "p2-b", "other"]


def articles(count):
    return [f"PMC{number:02}{end}" for number in range(count) for end in ("_1", "/2_x")]


def test_by_default_the_group_is_the_start_of_the_id():
    grouping = default_groups(articles(20))
    assert grouping.numbers.tolist() == [number // 2 for number in range(40)]
    assert grouping.rule == "the id up to its first _ or / (20 groups)"


@pytest.mark.parametrize("ids", [articles(19), articles(20) + [f"big_{n}" for n in range(5)]])
def test_too_few_groups_or_one_too_large_leave_each_image_alone(ids):
    grouping = default_groups(ids)
    assert (len(set(grouping.numbers)), grouping.rule) == (len(ids), "each image stands alone")


@pytest.mark.parametrize("pattern", [r"p\d", r"p(\d)-."])
def test_a_pattern_groups_by_what_it_captures_and_names_the_rest(pattern, caplog):
    assert groups_by_pattern(IDS, pattern).numbers.tolist() == [1, 0, 1, 2]
    assert '"other"' in caplog.text


@pytest.mark.parametrize(
    ("pattern", "message"), [("(", "nor a regular expression"), ("groups.csv", "no group to 4")]
)
def test_a_pattern_that_groups_nothing_is_refused(pattern, message):
    with pytest.raises(InputError, match=message):
        groups_by_pattern(IDS, pattern)


@pytest.mark.parametrize(
    "text",
    [
        "p2-a,B\np1-a,A\np2-b.png,b\nelsewhere,C",
        "Export\nPatient ID;Age;File\nB;7;p2-a\nA;7;p1-a\nB;8;p2-b\n;9;other",
    ],
)
def test_a_file_gives_the_groups(text):
    assert groups_from_table(IDS, text, "f").numbers.tolist() == [1, 0, 1, 2]


def test_an_image_in_two_groups_is_refused():
    with pytest.raises(InputError, match=r"line 2: .* second group"):
        groups_from_table(IDS, "p2-a,A\np2-a,B", "f")


@given(st.lists(st.integers(0, 9)).filter(lambda g: len(set(g)) > 1), st.floats(0, 1))
def test_a_hold_out_keeps_groups_whole_and_leaves_neither_side_empty(groups, share):
    numbers = np.array(groups)
    held = hold_out(numbers, share, seed=0)
    assert 0 < held.sum() < len(held)
    assert not set(numbers[held]) & set(numbers[~held])


def test_a_hold_out_has_its_share_and_follows_the_seed_not_the_order():
    numbers = np.arange(1_000) // 4
    held = hold_out(numbers, 0.2, seed=1)
    assert held.sum() == 200
    assert (hold_out(numbers[::-1], 0.2, seed=1)[::-1] == held).all()
    assert (hold_out(numbers, 0.2, seed=2) != held).any()


def test_one_group_cannot_be_split():
    with pytest.raises(InputError, match="one group"):
        hold_out(np.zeros(5, int), 0.2, seed=0)
