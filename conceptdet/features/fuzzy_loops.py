"""The loops of CEDD and FCTH over pixels and blocks. Each sum must keep its order."""

import numpy as np

from conceptdet.compiled import compiled

# numba wraps a negative index round, which costs a test at each use of a signed one.
index = np.uint64

# So many neighbouring blocks are summed side by side: enough to hide the cost of the short loops
# over a cell, and few enough that their pixels stay in the cache.
_ABREAST = 32


@compiled
def sum_blocks(
    pixels: np.ndarray,
    corners: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    whole: bool,
    sums: np.ndarray,
    colours: np.ndarray,
) -> None:
    """Add up each cell's luminance in `sums`, and each block's R, G and B in `colours`.

    `pixels` has one channel or three. `corners` numbers each block's first pixel, and `down` and
    `across` are the cuts within a block.
    """
    _, width, channels = pixels.shape
    samples, green, blue = pixels.reshape(-1), index(channels // 2), index(channels - 1)
    for first in range(0, len(corners), _ABREAST):
        blocks = range(index(first), index(min(first + _ABREAST, len(corners))))
        for i in range(len(down) - 1):
            for j in range(len(across) - 1):
                for y in range(down[i], down[i + 1]):
                    for x in range(across[j], across[j + 1]):
                        for block in blocks:
                            red = index((corners[block] + y * width + x) * channels)
                            r, g, b = samples[red], samples[red + green], samples[red + blue]
                            colours[block, 0] += r
                            colours[block, 1] += g
                            colours[block, 2] += b
                            # Quirk: for some greys this falls just short of the grey itself.
                            luminance = (0.114 * b + 0.587 * g) + 0.299 * r
                            sums[i, j, block] += np.trunc(luminance) if whole else luminance


@compiled
def add_blocks(
    colours: np.ndarray,
    textures: np.ndarray,
    tiles: np.ndarray,
    hues: np.ndarray,
    grades: np.ndarray,
    bins: np.ndarray,
) -> None:
    """Add each block to its tile's (classes, 24) bins. Rules of no strength are passed over.

    The colours are white, grey and black, then light, plain and dark of each of seven hues.
    """
    for block in range(len(colours)):
        r, g, b = colours[block, 0], colours[block, 1], colours[block, 2]
        value = max(r, g, b)
        spread = value - min(r, g, b)
        hue = saturation = 0
        if spread:
            saturation = int(255 * spread / value)
            # Quirk: the offsets are one less than HSV's.
            if value == r:
                hue = int((0 if g >= b else 359) + 60 * (g - b) / spread)
            elif value == g:
                hue = int(119 + 60 * (b - r) / spread)
            else:
                hue = int(239 + 60 * (r - g) / spread)
        s, v, tile = index(saturation), index(value), index(tiles[block])
        weak, strong, dull, vivid = grades[s, 0], grades[s, 1], grades[s, 4], grades[s, 5]
        dark, medium, bright = grades[v, 0], grades[v, 2], grades[v, 3]
        low, high = grades[v, 4], grades[v, 5]
        light, plain, deep = min(dull, high), min(vivid, high), min(dull, low) + min(vivid, low)

        white = grey = black = 0.0
        for kind in range(8):
            match = hues[index(hue), kind]
            if match == 0:
                continue
            black = black + min(match, weak, dark) + min(match, strong, dark)
            white += min(match, weak, bright)
            grey += min(match, weak, medium)
            # No hue is in both sets of red, so a colour has its whole weight from one set.
            tint = min(match, strong, medium) + min(match, strong, bright)
            if tint > 0:
                shades = 3 + 3 * (kind % 7)
                for texture in range(len(textures)):
                    weight = textures[texture, block]
                    bins[tile, texture, index(shades)] += weight * (tint * light)
                    bins[tile, texture, index(shades + 1)] += weight * (tint * plain)
                    bins[tile, texture, index(shades + 2)] += weight * (tint * deep)
        for texture in range(len(textures)):
            weight = textures[texture, block]
            bins[tile, texture, 0] += weight * white
            bins[tile, texture, 1] += weight * grey
            bins[tile, texture, 2] += weight * black
