"""Generate a small labelled sample of drawn phantoms: `python examples/sample.py FOLDER`.

The folder is laid out like ROCO's: train/, test/, and a *_concepts.csv for each. The pictures are
drawings and the labels say what was drawn, so a score on them tells only that the program works.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

SIDE = 192
NAMES = {
    "ring": "Ring-shaped section",
    "fan": "Fan-shaped sweep",
    "ribs": "Ribbed projection",
    "nodules": "Bright nodules",
    "arrow": "Coloured arrow",
}


def phantom(rng: np.random.Generator) -> tuple[np.ndarray, list[str]]:
    """A BGR picture and the concepts that it shows."""
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    x, y = (SIDE // 2 + rng.integers(-12, 13, 2)).tolist()
    radius, tone = int(rng.integers(62, 82)), int(rng.integers(80, 140))
    concepts = [str(rng.choice(["ring", "fan", "ribs"]))]
    if concepts == ["ring"]:
        cv2.circle(canvas, (x, y), radius, (tone,), -1)
        cv2.circle(canvas, (x, y), radius, (235,), 7)
    elif concepts == ["fan"]:
        cv2.ellipse(canvas, (x, 12), (2 * radius, 2 * radius), 0, 55, 125, (tone,), -1)
        canvas = (canvas * rng.uniform(0.2, 1.7, canvas.shape)).astype(np.uint8)
    else:
        canvas[:] = tone // 2
        for row in range(y % 20, SIDE, 22):
            cv2.ellipse(canvas, (x, row + 24), (radius, 24), 0, 190, 350, (tone + 70,), 7)
    if rng.random() < 0.5:
        concepts.append("nodules")
        for spot in rng.integers(-44, 45, (6, 2)).tolist():
            cv2.circle(canvas, (x + spot[0], y + spot[1]), int(rng.integers(6, 11)), (255,), -1)
    noisy = cv2.GaussianBlur(canvas, (3, 3), 0) + rng.normal(0, 4, canvas.shape)
    picture = cv2.cvtColor(noisy.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)
    if rng.random() < 0.3:
        concepts.append("arrow")
        cv2.arrowedLine(picture, (20, SIDE - 20), (x - 10, y + 10), (30, 60, 240), 7, tipLength=0.3)
    return picture, concepts


def write_sample(folder: Path, train: int = 300, test: int = 100, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    for part, count in {"train": train, "test": test}.items():
        (folder / part).mkdir(parents=True, exist_ok=True)
        lines = ["ID,CUIs"]
        for number in range(count):
            picture, concepts = phantom(rng)
            name = f"{part}{number // 2}_{number % 2 + 1}"
            cv2.imwrite(str(folder / part / f"{name}.jpg"), picture)
            lines.append(f"{name},{';'.join(concepts)}")
        (folder / f"{part}_concepts.csv").write_text("\n".join(lines) + "\n")
    names = [f"{concept},{name}" for concept, name in NAMES.items()]
    (folder / "names.csv").write_text("\n".join(["CUI,Canonical name", *names]) + "\n")


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))
    print(f"{sys.argv[1]} holds a generated sample: drawings, not medical images.")
