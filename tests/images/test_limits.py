import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from pydicom import uid

from conceptdet.images import limits
from tests.images.samples import animation, dicom, giants, outcome, scene, tiff

UNDER_A_CAP = """
import json, resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[2]),) * 2)
from conceptdet.images.failures import Unreadable
from conceptdet.images.reader import decode
found = {}
for file in Path(sys.argv[1]).iterdir():
    try:
        found[file.name] = decode(file.read_bytes()).pixels[-1, ::2000].tolist()
    except Unreadable as error:
        found[file.name] = str(error)
print(json.dumps(found))
"""


def decoded_under_a_cap(folder, gigabytes):
    command = [sys.executable, "-c", UNDER_A_CAP, folder, str(gigabytes * 10**9)]
    # Each thread of a numerical library reserves address space, which is what the cap counts.
    return json.loads(subprocess.check_output(command, env={"OPENBLAS_NUM_THREADS": "1"}))


def test_a_giant_header_is_refused_before_memory_is_taken(tmp_path):
    files = giants()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert decoded_under_a_cap(tmp_path, 2) == dict.fromkeys(
        files, "over the limit of 100 megapixels"
    )


def test_sixty_megapixels_of_sixteen_bits_are_read_within_a_gigabyte(tmp_path):
    samples = np.tile((np.arange(8001) // 2).astype(np.uint16), (7500, 1))
    cv2.imwrite(tmp_path / "a.png", samples)
    (tmp_path / "a.tif").write_bytes(tiff(samples))
    (tmp_path / "a.dcm").write_bytes(dicom(samples, BitsStored=12, HighBit=11, RescaleSlope=2))
    expected = {name: [0, 64, 128, 191, 255] for name in ("a.png", "a.tif", "a.dcm")}
    assert decoded_under_a_cap(tmp_path, 1) == expected


def test_deflated_data_may_not_grow_past_the_limit(monkeypatch):
    data = dicom(np.zeros((999, 999), np.uint8), uid.DeflatedExplicitVRLittleEndian, Rows=1)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10 * len(data))
    assert outcome(data).startswith("failed: over the limit")


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_an_animation_counts_all_its_frames(format, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ANIMATION_PIXELS", 2 * scene().size)
    data = animation([scene(seed=seed) for seed in range(3)], format)
    assert outcome(data).startswith("failed: over the limit")
