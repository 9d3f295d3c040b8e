import os

import pytest

from conceptdet.errors import InputError
from conceptdet.storage.location import Location


def test_a_write_that_fails_leaves_the_old_file_and_no_stray(tmp_path):
    file = Location.of(tmp_path / "run.csv")
    file.write_bytes(b"old")
    with pytest.raises(RuntimeError), file.create() as stream:
        stream.write(b"half")
        raise RuntimeError
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"run.csv": b"old"}


@pytest.mark.parametrize("name", ["a b:c [1] %20#é.gz", "_x", ".y"])
def test_any_name_is_written_and_read_as_it_is(tmp_path, name):
    Location.of(tmp_path / name).write_bytes(b"content")
    assert (tmp_path / name).read_bytes() == Location.of(tmp_path / name).read_bytes() == b"content"


def test_an_untested_scheme_is_refused():
    with pytest.raises(InputError, match="only paths and s3://"):
        Location.of("gs://bucket/images")


def test_a_pipe_is_never_replaced_and_a_file_is_no_folder(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="a device or a pipe"):
        Location.of(tmp_path / "pipe").write_bytes(b"")
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="no writable folder"):
        Location.of(tmp_path / "file/run.csv").check_writable()


def test_a_name_that_starts_with_a_tilde_is_a_name():
    assert Location.of("~$labels.csv").name == "~$labels.csv"
