import signal

import numpy as np
import pytest

from conceptdet.errors import JobError
from conceptdet.storage.guarded_decoder import GuardedDecoder
from tests.images.samples import crashing_dicom, outcome, saved, scene, slow_jpeg

SOUND = saved(scene(3, 600, 800), "BMP")  # More than a socket holds at once.


def assert_works(guard):
    pixels = guard.decode(SOUND).pixels
    assert np.array_equal(pixels, scene(3, 600, 800)) and pixels.flags.writeable


def test_one_child_gives_every_outcome_of_the_plain_reader():
    with GuardedDecoder() as guard:
        assert_works(guard)
        child = guard.child
        assert outcome(SOUND[:999], "a", guard.decode) == "failed: cut short"
        assert outcome(b"", "a.txt", guard.decode) == "skipped: empty file"
        assert guard.child is child
    assert child.poll() is not None


def test_a_file_that_crashes_the_decoder_is_named_and_the_next_is_read(capfd):
    with GuardedDecoder() as guard:
        assert outcome(crashing_dicom(), "a", guard.decode) == "failed: crashed the decoder"
        assert_works(guard)
    assert capfd.readouterr() == ("", "")


def test_a_decoder_that_does_not_return_is_ended_and_the_next_file_is_read():
    with GuardedDecoder(seconds=0.5) as guard:
        assert outcome(slow_jpeg(), "a", guard.decode) == "failed: hung the decoder"
        guard.seconds = 60
        assert_works(guard)
        child = guard.child
        child.send_signal(signal.SIGSTOP)
        guard.seconds = 0.2
        assert outcome(SOUND, "a", guard.decode) == "failed: hung the decoder"
        assert child.poll() == -signal.SIGKILL


def test_a_child_that_was_killed_while_idle_costs_no_file():
    with GuardedDecoder() as guard:
        assert_works(guard)
        guard.child.kill()
        assert_works(guard)


def test_a_child_that_cannot_start_is_not_blamed_on_the_file(monkeypatch):
    monkeypatch.setattr("sys.executable", "/bin/false")
    with pytest.raises(JobError, match="did not start"):
        GuardedDecoder().decode(SOUND)
