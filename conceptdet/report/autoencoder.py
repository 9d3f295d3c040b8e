"""The page that a run of the autoencoder leaves: its curves, reconstructions and settings."""

import msgspec
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from conceptdet.autoencoder.weights import Snapshot
from conceptdet.report import plots
from conceptdet.report.page import render, thumbnail

_POINTS = 400


def autoencoder_page(run: Snapshot, examples: np.ndarray, images: int, devices: str) -> str:
    """`examples` is uint8 (3, count, side, side, 3): crops, with noise, and reconstructed."""
    description = "Loss and share of zeros by step"
    return render(
        "autoencoder.html",
        summary=run.summary,
        images=images,
        devices=devices,
        curves=plots.svg(_curves(run.history), description) if len(run.history) else None,
        examples=[[thumbnail(pixels) for pixels in row] for row in examples],
        settings=msgspec.json.decode(msgspec.json.encode(run.settings)),
    )


def _curves(history: np.ndarray) -> Figure:
    table = np.column_stack([np.arange(1, len(history) + 1), history])
    stretches = np.array_split(table, min(_POINTS, len(table)))
    steps, loss, error, zeros = np.transpose([stretch.mean(axis=0) for stretch in stretches])
    figure = plots.figure()
    left, right = figure.subplots(1, 2)
    left.plot(steps, loss, color=plots.ACCENT, label="loss")
    left.plot(steps, error, color=plots.WARM, linewidth=1, label="reconstruction error alone")
    left.set(title="Loss", xlabel="step", yscale="log")
    left.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    left.yaxis.set_major_formatter("{x:g}")
    left.yaxis.set_minor_formatter(NullFormatter())
    left.legend(frameon=False)
    right.plot(steps, zeros, color=plots.ACCENT)
    right.set(title="Share of zeros in the code", xlabel="step", ylim=(0, 1.01))
    right.yaxis.set_major_formatter("{x:.0%}")
    return figure
