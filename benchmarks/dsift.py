"""Dense SIFT beside VLFeat's fast mode and faiss: speed, agreement, and F1 on ROCO.

Both sides have the same grid, the same words and our resize.
"""

import csv

import faiss
import numpy as np
from scipy.sparse import csr_array

from benchmarks import vlfeat
from benchmarks.figures import describe_afresh, files, learnt
from benchmarks.timing import ROCO, race_on_one_core, show
from conceptdet.blocks import Blocks
from conceptdet.evaluation.scores import score
from conceptdet.features.gradients import dense_descriptors
from conceptdet.images.picture import Picture
from conceptdet.images.reader import decode
from conceptdet.scorers.contract import Queries
from conceptdet.scorers.picking import Picking, pick
from conceptdet.scorers.pknn import Pknn, PknnSettings
from conceptdet.scorers.training_set import Space, TrainingSet

SIDE, STEP, CELL = 256, 8, 8
peer = vlfeat.DenseSift(SIDE, SIDE, STEP, CELL)
# By default faiss does not use BLAS for so few descriptors, which is the slower choice.
faiss.cvar.distance_compute_blas_threshold = 1


def descriptors(greys: list[np.ndarray]) -> None:
    seconds = race_on_one_core(
        {
            "conceptdet": lambda: [len(dense_descriptors(g, STEP, CELL, False)) for g in greys],
            "VLFeat, flat window": lambda: [len(peer(g)) for g in greys],
        }
    )
    show(f"Dense SIFT descriptors of {len(greys)} figures (target: 4 times)", seconds)
    cosines = []
    for grey in greys:
        ours, theirs = dense_descriptors(grey, STEP, CELL, False).astype(float), peer(grey)
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        either = ours.any(axis=1) | theirs.any(axis=1)
        cosines.append(((ours * theirs).sum(axis=1) / np.maximum(lengths, 1e-30))[either])
    print(f"  mean cosine, unless both are zero: {np.concatenate(cosines).mean():.5f}")


def peer_histogram(picture: Picture, words: faiss.Index) -> np.ndarray:
    sift = peer(Picture(picture.pixels).resized(SIDE, SIDE).grey)
    roots = np.sqrt(sift / np.maximum(sift.sum(axis=1, keepdims=True), 1e-30))
    nearest = words.search(roots, 1)[1].ravel()
    return (np.bincount(nearest, minlength=words.ntotal) / len(nearest)).astype(np.float32)


def labelled(part: str) -> tuple[list[Picture], dict[str, list[str]]]:
    rows = dict(csv.reader((ROCO / f"{part}_concepts.csv").read_text().splitlines()))
    paths = sorted((ROCO / part).iterdir())
    pictures = [decode(path.read_bytes()).resized(SIDE, SIDE) for path in paths]
    return pictures, {path.stem: rows[path.stem].replace(";", " ").split() for path in paths}


def pknn_f1(train: np.ndarray, labels: dict, test: np.ndarray, truth: dict) -> float:
    concepts = np.unique(np.concatenate([given for given in labels.values() if given]))
    marks = csr_array(np.array([np.isin(concepts, given) for given in labels.values()], np.float32))
    training = TrainingSet(Blocks.of(train), marks, np.arange(len(train)), Space("cosine", True))
    scores = Pknn(PknnSettings(), {}, training).score(Queries(test))
    picked = [concepts[columns].tolist() for columns in pick(scores, Picking().resolved(marks))]
    return score(truth, dict(zip(truth, picked, strict=True))).f1


def main() -> None:
    figures = [decode(data) for data in files("test", every=4)]
    descriptors([figure.resized(SIDE, SIDE).grey for figure in figures])

    (train, labels), (test, truth) = labelled("train"), labelled("test")
    dsift = learnt("dsift", train)
    words = faiss.IndexFlatL2(128)
    words.add(dsift.state["codebook"] / np.float32(255))
    sides = {
        "conceptdet": lambda picture: describe_afresh([dsift], picture)[0],
        "VLFeat with faiss": lambda picture: peer_histogram(picture, words),
    }
    seconds = race_on_one_core(
        {name: lambda side=side: list(map(side, figures)) for name, side in sides.items()}
    )
    show(f"Image to histogram, {len(figures)} figures (target: 3 times)", seconds)
    for name, side in sides.items():
        known, new = (np.array(list(map(side, part))) for part in (train, test))
        print(f"  PKNN's F1 on test/, {name}: {pknn_f1(known, labels, new, truth):.4f}")


if __name__ == "__main__":
    main()
