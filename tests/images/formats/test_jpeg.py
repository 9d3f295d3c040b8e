import io

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image

from conceptdet.images.reader import decode
from tests.images.samples import assert_shows, outcome, overwritten, saved, scene, slow_jpeg

CLEAN = saved(scene(3), "JPEG")
SCAN = CLEAN.index(b"\xff\xda")


def by_pillow(data):
    return np.asarray(Image.open(io.BytesIO(data)))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"subsampling": 0}, {"keep_rgb": True}]
)
def test_the_pixels_are_pillows(channels, options):
    data = saved(scene(channels), "JPEG", **options)
    assert_shows(data, by_pillow(data))


def test_real_figures_have_the_pixels_that_opencv_gives(shared_data):
    for file in sorted((shared_data / "roco/train").iterdir())[::20]:
        expected = cv2.imread(file, cv2.IMREAD_COLOR_RGB)
        assert np.array_equal(decode(file.read_bytes()).rgb, expected), file.name


def test_an_unusual_subsampling_is_read_as_strictly():
    # A flat image has the same blocks throughout, so its three channels may be dealt out anew.
    data = saved(np.full((64, 64, 3), 128, np.uint8), "JPEG", subsampling=0, keep_rgb=True)
    frame = data.index(b"\xff\xc0")
    # 64 units of 1 + 1 + 1 blocks become 48 units of 1 + 2 + 1, each 16 x 8 pixels.
    data = overwritten(overwritten(data, frame + 14, b"\x21"), frame + 7, b"\0\x60")
    assert_shows(data, np.full((64, 96), 128))
    assert outcome(data[:-40] + b"\xff\xd9") == "failed: damaged"


@pytest.mark.parametrize(
    "untidy",
    [
        CLEAN + b"\0\0 appended by a scanner",
        CLEAN[:20] + b"stray" + CLEAN[20:],
        overwritten(CLEAN, 11, b"\3"),
        overwritten(CLEAN, SCAN + 12, b"\0"),
        CLEAN[:-2] + bytes(300) + CLEAN[-2:],
    ],
    ids=["trailer", "stray bytes", "JFIF version", "spectral range", "padding"],
)
def test_a_harmless_fault_changes_nothing_and_hides_no_damage(untidy):
    assert_shows(untidy, by_pillow(CLEAN))
    assert outcome(untidy[: SCAN + 200] + b"\xff\xd9") == "failed: damaged"


def test_a_stretch_that_is_lost_or_blanked_is_not_filled_in():
    assert outcome(CLEAN[: SCAN + 100] + CLEAN[SCAN + 300 :]) == "failed: damaged"
    large = saved(np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8), "JPEG", quality=99)
    assert outcome(large[:-2002] + bytes(2000) + large[-2:]) == "failed: damaged"


def test_a_thumbnail_does_not_stand_in_for_a_lost_end():
    data = saved(scene(3), "JPEG", exif=b"Exif\0\0" + CLEAN)
    assert outcome(data[:-100]) == "failed: cut short"


def test_deep_and_lossless_files_are_read():
    deep = scene().astype(np.uint16) * 16
    assert_shows(bytes(imagecodecs.jpeg8_encode(deep, lossless=True, bitspersample=12)), scene())
    assert_shows(bytes(imagecodecs.jpeg8_encode(deep, 98, bitspersample=12)), scene(), within=1)


def test_what_gdcm_would_misread_or_abort_at_is_refused():
    shallow = imagecodecs.jpeg8_encode(scene() // 4, lossless=True, bitspersample=6)
    colour = imagecodecs.jpeg8_encode(scene(3).astype(np.uint16), 98, bitspersample=12)
    assert outcome(bytes(shallow)) == outcome(bytes(colour)) == "failed: unsupported compression"


def test_endless_scans_are_refused():
    assert_shows(slow_jpeg(side=1024, scans=3), np.full((1024, 1024), 128))
    assert outcome(slow_jpeg(scans=50_000)) == "failed: over the limit of 500 JPEG scans"
