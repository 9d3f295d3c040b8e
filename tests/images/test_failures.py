import random

import pytest
from pydicom import uid

from conceptdet.images.reader import decode
from tests.images.samples import dicom, one_of_each, outcome, overwritten, saved, scene

FILES = one_of_each()


@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_short_says_so(name):
    data = FILES[name]
    assert decode(data).pixels.shape[:2] == (48, 64)
    for kept in (0.4, 0.7, 0.95):
        assert outcome(data[: int(kept * len(data))], "no extension") == "failed: cut short"


def test_a_changed_byte_in_a_png_is_noticed():
    data = saved(scene(), "PNG", compress_level=0)
    assert outcome(overwritten(data, 1000, bytes([data[1000] ^ 1]))) == "failed: damaged"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_random_damage_raises_nothing_else_and_makes_no_noise(name, capfd, caplog):
    chance = random.Random(name)
    failures = 0
    for _ in range(60):
        data = bytearray(FILES[name])
        for reach in chance.sample([30, 200, 900, len(data)], 2):
            data[chance.randrange(min(reach, len(data)))] = chance.choice(
                [0, 255, chance.randrange(256)]
            )
        failures += isinstance(outcome(bytes(data), name), str)
    assert failures > 0
    assert (capfd.readouterr().err, caplog.text) == ("", "")


def test_a_lack_of_memory_is_not_blamed_on_the_file(monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    data = dicom(scene(), uid.JPEGLSLossless)
    monkeypatch.setattr("imagecodecs.png_decode", exhausted)
    monkeypatch.setattr("jpeg_ls.decode_pixel_data", exhausted)
    for file in (FILES["plain.png"], data):
        with pytest.raises(MemoryError):
            decode(file)


def test_a_missing_folder_for_temporary_files_is_not_blamed_on_the_file(monkeypatch, tmp_path):
    with monkeypatch.context() as patch, pytest.raises(FileNotFoundError):
        patch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
        decode(FILES["JPEGLossless.dcm"])
