"""The image reader against OpenCV alone, and what the largest files cost it."""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import ROCO, processor, race_on_one_core, show
from conceptdet.images.failures import Unreadable
from conceptdet.images.reader import decode


def against_opencv(title: str, files: list[bytes]) -> None:
    def over_files(read: Callable[[bytes], object]) -> Callable[[], None]:
        def run() -> None:
            for data in files:
                read(data)

        return run

    def opencv(flags: int) -> Callable[[bytes], object]:
        return lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), flags)

    readers = {
        "conceptdet": decode,
        "OpenCV, grey files as grey": opencv(cv2.IMREAD_ANYCOLOR),
        "OpenCV, by default": opencv(cv2.IMREAD_COLOR),
    }
    seconds = race_on_one_core({name: over_files(read) for name, read in readers.items()}, 5)
    show(f"{len(files)} {title}, CPU seconds", seconds)


def cost(file: Path) -> tuple[str, float, float]:
    """The outcome, CPU seconds and peak megabytes of a process's first read, capped at 2 GB."""
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
    start = time.process_time()
    try:
        outcome = "{} x {}".format(*decode(file.read_bytes()).pixels.shape)
    except Unreadable as error:
        outcome = str(error)
    seconds = time.process_time() - start
    # Unlike getrusage, this does not count the memory of the parent that started the process.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return outcome, seconds, int(peak) * 1024 / 10**6


def each_in_a_new_process(title: str, files: dict[str, bytes]) -> None:
    print(f"\n{title}: CPU time with the decoder's import, and peak memory [{processor()}]")
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        for name, data in files.items():
            (file := Path(folder, name)).write_bytes(data)
            outcome, seconds, megabytes = pool.submit(cost, file).result()
            print(f"  {name:<20}{seconds:6.2f} s{megabytes:6.0f} MB   {outcome}", flush=True)


def main() -> None:
    # Here, so that the measured processes, which import this module, start without any decoder.
    from pydicom import uid

    from tests.images import samples

    jpegs = [file.read_bytes() for file in sorted((ROCO / "train").iterdir())[::2]]
    against_opencv("JPEG figures", jpegs)
    pngs = [samples.saved(decode(data).pixels, "PNG", compress_level=1) for data in jpegs[::8]]
    against_opencv("of them as PNG", pngs)
    each_in_a_new_process("Headers that claim billions of pixels", samples.giants())

    noise = np.random.default_rng(0).integers(0, 16, (7500, 8000), np.uint16)
    radiograph = samples.scene(1, 7500, 8000).astype(np.uint16) * 16 + noise
    compressions = {
        "dcm": uid.ExplicitVRLittleEndian,
        "jpeg.dcm": uid.JPEGLosslessSV1,
        "jpegls.dcm": uid.JPEGLSLossless,
        "jpeg2000.dcm": uid.JPEG2000Lossless,
    }
    files = {"png": cv2.imencode(".png", radiograph)[1].tobytes(), "tif": samples.tiff(radiograph)}
    files |= {name: samples.dicom(radiograph, syntax) for name, syntax in compressions.items()}
    each_in_a_new_process("60 megapixels of 16 bits", files)


if __name__ == "__main__":
    main()
