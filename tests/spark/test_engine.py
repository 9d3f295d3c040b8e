import os

import numpy as np
import pytest

from conceptdet.errors import InputError, JobError
from conceptdet.spark import listing
from conceptdet.spark.parcel import Parcel
from conceptdet.spark.session import open_engine
from conceptdet.storage.location import Location


def test_map_runs_on_workers_and_returns_large_results_in_order(engine):
    large = np.arange(300_000)
    results = list(engine.map(lambda number: (os.getpid(), large + number), range(5), "Test"))
    assert [int(array[-1]) for _, array in results] == [299_999 + number for number in range(5)]
    assert os.getpid() not in {process for process, _ in results}


def test_a_parcel_changed_in_the_scratch_folder_is_not_unpickled(tmp_path):
    parcel = Parcel.of(bytes(2**20), Location.of(tmp_path))
    parcel.content.write_bytes(b"I7\n.")
    with pytest.raises(JobError, match="was changed"):
        parcel.unpack()


@pytest.mark.parametrize(("raised", "told"), [(InputError, InputError), (ValueError, JobError)])
def test_a_tasks_failure_reaches_the_user_as_one_cause(spark, tmp_path, raised, told):
    def fail(_):
        raise raised("the cause")

    with (
        pytest.raises(told, match="the cause") as error,
        open_engine(cache=str(tmp_path)) as engine,
    ):
        engine.map(fail, [0], "Test")
    assert "org.apache" not in str(error.value)


def test_a_tree_too_large_for_one_task_is_listed_whole(engine, tmp_path):
    count = listing._FOLDERS_A_TASK["disk"] + 50
    paths = {f"{number % 7}/{number}/deep/image.jpg" for number in range(count)}
    for path in paths:
        (tmp_path / "tree" / path).parent.mkdir(parents=True)
        (tmp_path / "tree" / path).touch()
    found = listing.list_images(engine, Location.of(tmp_path / "tree"))
    assert found.count == count
    assert sorted(row.path for row in found.files.collect()) == sorted(paths)
