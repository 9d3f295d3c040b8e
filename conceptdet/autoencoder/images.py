"""The training images as bytes, and which crops of them each step takes.

Images differ in length but share their short side, so all are kept in one table of lines of
`short_side` pixels, a wide image lying transposed. A crop is then `side` consecutive lines, cut
to `side` pixels. The nine crops start at 0, 1/2 or 1 of the room left along each axis.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, NamedTuple, Self

import numpy as np
import xxhash

from conceptdet.autoencoder.settings import AutoencoderSettings
from conceptdet.images.picture import Picture


class Strip(NamedTuple):
    lines: np.ndarray
    """uint8 (length, short_side, 3)."""
    is_wide: bool


def strip_of(picture: Picture, settings: AutoencoderSettings) -> Strip:
    side, short = settings.side, settings.short_side
    height, width = picture.pixels.shape[:2]
    is_wide = width > height
    pixels = picture.pixels.swapaxes(0, 1) if is_wide else picture.pixels
    length = round(short * len(pixels) / pixels.shape[1])
    if length > 3 * side:
        # No crop sees what lies between the three windows, and a sliver would be enlarged hugely.
        window = max(1, round(len(pixels) * side / length))
        starts = np.arange(3) * (len(pixels) - window) // 2
        pixels = np.concatenate([pixels[start : start + window] for start in starts])
        length = 3 * side
    return Strip(Picture(pixels).resized(short, length).rgb, is_wide)


class Crops(NamedTuple):
    """One value an image of the batch."""

    line: np.ndarray
    column: np.ndarray
    is_wide: np.ndarray


@dataclass(frozen=True)
class TrainingImages:
    lines: np.ndarray
    """uint8 (lines, short_side * 3), mapped from a file, so it need not fit in memory."""
    starts: np.ndarray
    """Each image's first line, then the number of lines."""
    is_wide: np.ndarray
    fingerprint: str

    @classmethod
    def spool(cls, strips: Iterable[Strip], file: IO[bytes]) -> Self:
        """Write one strip or more to the empty `file`."""
        lengths, is_wide, digest = [0], [], xxhash.xxh3_128()
        for strip in strips:
            data = strip.lines.tobytes()
            file.write(data)
            digest.update(data)
            lengths.append(len(strip.lines))
            is_wide.append(strip.is_wide)
        file.flush()
        starts = np.cumsum(lengths)
        lines = np.memmap(file, np.uint8, "r").reshape(starts[-1], -1)
        return cls(lines, starts, np.array(is_wide), digest.hexdigest())

    def __len__(self) -> int:
        return len(self.is_wide)

    def crops(self, step: int, settings: AutoencoderSettings) -> Crops:
        """A function of the seed and the step alone. Each epoch takes every image once."""
        epochs, places = np.divmod(step * settings.batch + np.arange(settings.batch), len(self))
        images = np.empty(settings.batch, int)
        for epoch in np.unique(epochs):
            here = epochs == epoch
            images[here] = _order(settings.seed, int(epoch), len(self))[places[here]]
        along, across = np.random.default_rng([settings.seed, 1, step]).integers(
            3, size=(2, settings.batch)
        )
        first, end = self.starts[images], self.starts[images + 1]
        line = first + along * (end - first - settings.side) // 2
        column = across * (settings.short_side - settings.side) // 2
        return Crops(line.astype(np.int32), column.astype(np.int32), self.is_wide[images])

    def excerpt(self, crops: Crops, side: int) -> tuple[np.ndarray, Crops]:
        """Just the lines that `crops` need, and the same crops as they lie in those."""
        lines = np.concatenate([self.lines[line : line + side] for line in crops.line])
        return lines, crops._replace(line=np.arange(0, len(lines), side, dtype=np.int32))


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, images: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(images)
