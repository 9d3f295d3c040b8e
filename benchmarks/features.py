"""The classical features beside OpenCV on ROCO's figures, and their memory on a huge image."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import cv2
import numpy as np

from benchmarks.figures import describe_afresh, files, learnt
from benchmarks.timing import race_on_one_core, show
from conceptdet.features.contract import Feature
from conceptdet.images.picture import Picture
from conceptdet.images.reader import decode

NAMES = ("sift", "dsift", "cedd", "fcth", "cedd-4x4", "fcth-4x4", "qboc", "gboc")


def decode_in_colour(data: bytes) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def tiled_descriptors(features: dict[str, Feature]) -> None:
    figures = files("test")
    squares = [Picture(decode_in_colour(data)).resized(256, 256) for data in figures]
    both = [features["cedd-4x4"], features["fcth-4x4"]]
    baseline = "OpenCV's decode in colour"
    seconds = race_on_one_core(
        {
            baseline: lambda: [len(decode_in_colour(data)) for data in figures],
            "cedd-4x4 and fcth-4x4": lambda: [describe_afresh(both, square) for square in squares],
        }
    )
    show(f"{len(figures)} figures, as RGB at 256 x 256 (target: 1.7 at most)", seconds, baseline)


def beside_sift(features: dict[str, Feature]) -> None:
    figures = files("test", every=12)
    pictures = [decode(data) for data in figures]
    fused = [features[name] for name in ("cedd-4x4", "dsift", "gboc")]
    sift, opencv, fusion = cv2.SIFT.create(), "OpenCV's SIFT alone", "decode, cedd-4x4, dsift, gboc"
    seconds = race_on_one_core(
        {
            opencv: lambda: [len(sift.detectAndCompute(p.grey, None)) for p in pictures],
            fusion: lambda: [describe_afresh(fused, decode(data)) for data in figures],
        }
        | {
            name: lambda feature=feature: [describe_afresh([feature], p) for p in pictures]
            for name, feature in features.items()
        }
    )
    pair = {name: seconds[name] for name in (opencv, "sift")}
    show(f"Keypoint histograms of {len(figures)} figures (target: 1.15 at most)", pair, opencv)
    pair = {name: seconds[name] for name in (fusion, opencv)}
    show("The features of fusion-cedd (target: well over 6)", pair, fusion)
    print("\nEach feature alone, from decoded pixels")
    for name in features:
        print(f"  {name:<36}{1000 * seconds[name] / len(figures):10.3g} ms a figure")


def peak_bytes(features: list[Feature], data: bytes) -> int:
    describe_afresh(features, decode(data))
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def huge_image(features: dict[str, Feature]) -> None:
    # A process inherits its parent's peak, so this one descends from a fresh server.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as child:
        child.submit(int).result()
        coarse = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
        data = cv2.imencode(".jpg", cv2.resize(coarse, (7750, 7750)))[1].tobytes()
        peak = child.submit(peak_bytes, list(features.values()), data).result()
    print(f"\nA 60-megapixel colour JPEG through all of them: {peak / 1e9:.2f} GB (target: 2)")


def main() -> None:
    pictures = [decode(data) for data in files("train", every=60)]
    features = {name: learnt(name, pictures) for name in NAMES}
    huge_image(features)
    tiled_descriptors(features)
    beside_sift(features)


if __name__ == "__main__":
    main()
