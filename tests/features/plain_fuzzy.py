"""CEDD and FCTH rule by rule, in Python's own numbers: the bins before they are quantised."""

from itertools import product
from math import sqrt, trunc

HUES = [
    ((0, 0, 5, 10), 3),
    ((5, 10, 35, 50), 4),
    ((35, 50, 70, 85), 5),
    ((70, 85, 150, 165), 6),
    ((150, 165, 195, 205), 7),
    ((195, 205, 265, 280), 8),
    ((265, 280, 315, 330), 9),
    ((315, 330, 360, 360), 3),
]
WEAK, STRONG = (0, 0, 10, 75), (10, 75, 255, 255)
DARK, MEDIUM, BRIGHT = (0, 0, 10, 75), (10, 75, 180, 220), (180, 220, 255, 255)
LOW, HIGH = (0, 0, 68, 188), (68, 188, 255, 255)


def member(z, trapezoid):
    p, q, s, t = trapezoid
    if p <= z < q:
        return (z - p) / (q - p)
    if q <= z <= s:
        return 1
    return (z - s) / (s - t) + 1 if s < z <= t else 0


def running_sum(terms):
    """Python's own `sum` compensates for rounding."""
    total = 0.0
    for term in terms:
        total += term
    return total


def luminances(patch):
    return [(0.114 * b + 0.587 * g) + 0.299 * r for r, g, b in patch.reshape(-1, 3).tolist()]


def colour_weights(block):
    r, g, b = (int(block[..., channel].sum()) // block[..., 0].size for channel in range(3))
    hi, lo = max(r, g, b), min(r, g, b)
    sat = trunc(255 - 255 * (lo / hi)) if hi else 0
    if hi == lo:
        hue = 0
    elif hi == r:
        hue = trunc((60 * (g - b)) / (hi - lo) if g >= b else 359 + (60 * (g - b)) / (hi - lo))
    elif hi == g:
        hue = trunc(119 + (60 * (b - r)) / (hi - lo))
    else:
        hue = trunc(239 + (60 * (r - g)) / (hi - lo))

    ten = [0.0] * 10
    for hue_set, own in HUES:
        rules = [(WEAK, DARK, 2), (STRONG, DARK, 2), (WEAK, BRIGHT, 0), (WEAK, MEDIUM, 1)]
        for sat_set, val_set, colour in [*rules, (STRONG, MEDIUM, own), (STRONG, BRIGHT, own)]:
            ten[colour] += min(member(hue, hue_set), member(sat, sat_set), member(hi, val_set))

    def rule(sat_set, val_set):
        return min(member(sat, sat_set), member(hi, val_set))

    shades = rule(LOW, HIGH), rule(HIGH, HIGH), rule(LOW, LOW) + rule(HIGH, LOW)
    return ten[:3] + [weight * shade for weight in ten[3:] for shade in shades]


def even(n):
    return n - n % 2


def histogram(rgb, bh, bw, down, across, classes, texture):
    bins = [0.0] * 24 * classes
    for y, x in product(range(down), range(across)):
        block = rgb[y * bh : (y + 1) * bh, x * bw : (x + 1) * bw]
        for i, (t, c) in enumerate(product(texture(block), colour_weights(block))):
            bins[i] += t * c
    return bins


def cedd(rgb):
    h, w, _ = rgb.shape
    if min(h, w) < 40:
        return histogram(rgb, 2, 2, h // 2, w // 2, 6, edges)
    n = 40 if min(h, w) >= 80 else 20
    return histogram(rgb, even(h // n), even(w // n), n, n, 6, edges)


def edges(block):
    bh, bw, _ = block.shape
    quarters = [block[y:, x:][: bh // 2, : bw // 2] for y in (0, bh // 2) for x in (0, bw // 2)]
    tl, tr, bl, br = (trunc(running_sum(luminances(q)) * (4.0 / (bw * bh))) for q in quarters)
    responses = [
        abs(2 * (tl - tr - bl + br)),
        abs(tl + tr - bl - br),
        abs(tl - tr + bl - br),
        abs(tl * sqrt(2) - br * sqrt(2)),
        abs(tr * sqrt(2) - bl * sqrt(2)),
    ]
    m = max(responses)
    if m < 14:
        return [1, 0, 0, 0, 0, 0]
    return [0] + [r / m > (0.98 if i else 0.68) for i, r in enumerate(responses)]


def fcth(rgb):
    h, w, _ = rgb.shape
    bh, bw = max(4, even(h // 40)), max(4, even(w // 40))
    return histogram(rgb, bh, bw, (h - 1) // bh, (w - 1) // bw, 8, haar)


def haar(block):
    ys, xs = ([0, n // 4, n // 2, (3 * n) // 4, n] for n in block.shape[:2])

    def cell(i, j):
        values = luminances(block[ys[i] : ys[i + 1], xs[j] : xs[j + 1]])
        return sum(map(trunc, values)) / len(values)

    groups = [
        (cell(i, j), cell(i, j + 1), cell(i + 1, j), cell(i + 1, j + 1))
        for i, j in product((0, 2), repeat=2)
    ]

    def grades(details, turn):
        wrapped = [(trunc(abs(detail)) + 128) % 256 - 128 for detail in details]
        energy = sqrt(0.25 * sum(w * w for w in wrapped))
        return member(energy, (0, 0, 20, turn)), member(energy, (20, turn, 255, 255))

    diagonal = grades([-tl + tr + bl - br for tl, tr, bl, br in groups], 90)
    column = grades([tl - tr + bl - br for tl, tr, bl, br in groups], 90)
    row = grades([-tl - tr + bl + br for tl, tr, bl, br in groups], 80)
    return [min(rule) for rule in product(diagonal, column, row)]


def quantised(bins, centres):
    total = running_sum(bins) or 1
    return [
        min(range(8), key=lambda level: abs(value / total - centres[i // 24][level] / 1000000))
        for i, value in enumerate(bins)
    ]
