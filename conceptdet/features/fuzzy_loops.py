"""The loops of CEDD and FCTH over pixels and blocks. Each sum must keep its order."""

import numpy as np

from conceptdet.compiled import compiled

# numba wraps a negative index round, which costs a test at each use of a signed one.
index = np.uint64


@compiled
def sum_blocks(
    pixels: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    whole: bool,
    sums: np.ndarray,
    colours: np.ndarray,
) -> None:
    """Fill in each cell's sum of luminance and each block's mean colour.

    `pixels` has one channel or three; `down` and `across` are the cuts within a block.
    """
    green, blue = index(pixels.shape[2] // 2), index(pixels.shape[2] - 1)
    area = down[-1] * across[-1]
    for block in range(len(tops)):
        top, left = tops[block], lefts[block]
        reds = greens = blues = 0
        for i in range(len(down) - 1):
            for j in range(len(across) - 1):
                total = 0.0
                # These are `while` loops as a cell is often one pixel, too few to unroll for.
                y = top + down[i]
                while y < top + down[i + 1]:
                    x = left + across[j]
                    while x < left + across[j + 1]:
                        r = np.int64(pixels[index(y), index(x), 0])
                        g = np.int64(pixels[index(y), index(x), green])
                        b = np.int64(pixels[index(y), index(x), blue])
                        reds, greens, blues = reds + r, greens + g, blues + b
                        # Quirk: for some greys this falls just short of the grey itself.
                        luminance = (0.114 * b + 0.587 * g) + 0.299 * r
                        total += np.trunc(luminance) if whole else luminance
                        x += 1
                    y += 1
                sums[i, j, block] = total
        colours[block, 0] = int(reds / area)
        colours[block, 1] = int(greens / area)
        colours[block, 2] = int(blues / area)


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
        r, g, b = (
            np.int64(colours[block, 0]),
            np.int64(colours[block, 1]),
            np.int64(colours[block, 2]),
        )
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
