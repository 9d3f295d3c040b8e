"""The usual recipe, in PyTorch and transformers: the peer that the presets are measured against.

DINOv2 sees the image as its own processor prepares it (224 px). Its class token and mean patch
token, which is what the library's classifier takes, feed a linear sigmoid head. The head's penalty
and one threshold are chosen on held-out groups of the training images.

    python -m benchmarks.peer DIR       tags a folder as a user's script would, to be timed
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

WEIGHTS = "facebook/dinov2-small"
PENALTIES = (250.0, 500.0, 1000.0)
THRESHOLDS = np.geomspace(0.04, 0.7, 50)
MOST_CONCEPTS = 400
"""The head learns the commonest. On ROCO rarer ones never reach the threshold."""


class Backbone:
    def __init__(
        self, weights: str = WEIGHTS, device: str = "cpu", dtype: torch.dtype = torch.float32
    ):
        self.processor = AutoImageProcessor.from_pretrained(weights)
        self.model = AutoModel.from_pretrained(weights).to(device, dtype).eval()

    def prepare(self, paths: Sequence[Path]) -> torch.Tensor:
        images = [Image.open(path).convert("RGB") for path in paths]
        return self.processor(images, return_tensors="pt")["pixel_values"]

    @torch.inference_mode()
    def encode(self, pixels: torch.Tensor) -> np.ndarray:
        tokens = self.model(pixels.to(self.model.device, self.model.dtype)).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).float().cpu().numpy()

    def vectors(self, paths: Sequence[Path], batch: int = 8) -> np.ndarray:
        batches = (paths[start : start + batch] for start in range(0, len(paths), batch))
        return np.concatenate([self.encode(self.prepare(part)) for part in batches])


class Head:
    """L2-penalised logistic regression on standardised vectors, run to convergence by L-BFGS."""

    def __init__(self, vectors: np.ndarray, labels: np.ndarray, penalty: float) -> None:
        self.concepts = labels.shape[1]
        self.columns = np.argsort(-labels.sum(axis=0), kind="stable")[:MOST_CONCEPTS]
        self.mean, self.std = vectors.mean(axis=0), vectors.std(axis=0) + 1e-6
        x = torch.tensor((vectors - self.mean) / self.std)
        y = torch.tensor(labels[:, self.columns], dtype=torch.float32)
        prior = y.mean(0).clamp(1e-4, 1 - 1e-4)
        # Steps are scaled by the curvature at the start, which spares most iterations.
        strengths, axes = torch.linalg.eigh(x.T @ x)
        x, spread = x @ axes, prior * (1 - prior)
        steps, bias_steps = (
            (strengths[:, None] * spread + penalty).rsqrt(),
            (len(x) * spread).rsqrt(),
        )
        weights = torch.zeros(steps.shape, requires_grad=True)
        bias = (prior.logit() / bias_steps).requires_grad_()
        solver = torch.optim.LBFGS(
            [weights, bias], max_iter=15, history_size=5, line_search_fn="strong_wolfe"
        )

        def loss() -> torch.Tensor:
            solver.zero_grad()
            logits = x @ (weights * steps) + bias * bias_steps
            total = torch.nn.functional.binary_cross_entropy_with_logits(logits, y, reduction="sum")
            total = total + penalty / 2 * (weights * steps).square().sum()
            total.backward()
            return total

        solver.step(loss)
        self.weights, self.bias = (axes @ (weights * steps)).detach(), (bias * bias_steps).detach()

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        x = torch.tensor((vectors - self.mean) / self.std)
        probabilities = np.zeros((len(x), self.concepts), np.float32)
        probabilities[:, self.columns] = (x @ self.weights + self.bias).sigmoid().numpy()
        return probabilities


def chosen(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """bool (images, concepts). The best concept is always given."""
    return probabilities >= np.minimum(threshold, probabilities.max(axis=1, keepdims=True))


def image_f1(given: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of the images that have concepts, as in the official score. Both are bool matrices."""
    hits, sizes = (given & labels).sum(axis=1), labels.sum(axis=1)
    return (2 * hits / np.maximum(given.sum(axis=1) + sizes, 1))[sizes > 0]


def held_out(vectors: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> dict[float, np.ndarray]:
    """For each penalty, every image's probabilities from the head that did not see its fold."""
    found = {penalty: np.zeros(labels.shape, np.float32) for penalty in PENALTIES}
    for penalty, probabilities in found.items():
        for fold in np.unique(folds):
            head = Head(vectors[folds != fold], labels[folds != fold], penalty)
            probabilities[folds == fold] = head.probabilities(vectors[folds == fold])
    return found


def tune(
    found: dict[float, np.ndarray], labels: np.ndarray, rows: np.ndarray
) -> tuple[float, float]:
    """The penalty and the threshold with the best F1 on `rows` of the `held_out` probabilities."""
    truth = labels[rows]
    f1 = {}
    for penalty, probabilities in found.items():
        part = probabilities[rows]
        for threshold in THRESHOLDS:
            f1[penalty, float(threshold)] = image_f1(chosen(part, threshold), truth).mean()
    return max(f1, key=f1.__getitem__)


def tag(backbone: Backbone, paths: Sequence[Path]) -> np.ndarray:
    """All the work of tagging. The head is not trained, which does not change its time."""
    vectors = torch.tensor(backbone.vectors(paths))
    head = torch.nn.Linear(vectors.shape[1], MOST_CONCEPTS).requires_grad_(False)
    return chosen(head(vectors).sigmoid().numpy(), 0.5)


if __name__ == "__main__":
    tag(Backbone(), sorted(Path(sys.argv[1]).iterdir()))
