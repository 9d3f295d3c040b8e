import subprocess
import sys

from conceptdet.spark.reading import Failure, Status, fetch_all
from tests.images.samples import slow_jpeg

HANGING = """
import sys
from conceptdet.spark import reading
reading.HANG_SECONDS = 1
with reading.decoding() as decode:
    decode(sys.stdin.buffer.read(), "slow.jpg")
"""


def test_a_file_that_cannot_be_fetched_is_unavailable_not_damaged(tmp_path):
    (tmp_path / "here").write_bytes(b"data")
    files = [(str(tmp_path / name), 4) for name in ("gone", "here")]
    assert list(fetch_all(files)) == [Failure(Status.UNAVAILABLE, "no longer there"), b"data"]


def test_a_decoder_that_hangs_ends_its_worker_so_that_the_task_is_retried():
    worker = subprocess.run([sys.executable, "-c", HANGING], input=slow_jpeg(), check=False)
    assert worker.returncode == -14
