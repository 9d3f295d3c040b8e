"""From a DICOM frame's stored values to what a viewer shows (DICOM PS3.3, C.11).

The modality transform makes a stored value v a measure, x = slope v + intercept, or looks it up.
The VOI transform then gives the brightness, by a table or by a window of centre c and width w:

    LINEAR        (x - c + 1/2) / (w - 1) + 1/2
    LINEAR_EXACT  (x - c) / w + 1/2
    SIGMOID       1 / (1 + exp(-4 (x - c) / w))

Of several, the first is taken, and a table before a window. Without any, the range in use is shown.
pydicom's versions of these work on whole float64 images, and miss the tags of enhanced objects.
"""

from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut

from conceptdet.images import tones
from conceptdet.images.tones import Curve


def displayed(samples: np.ndarray, header: Dataset, frame: int) -> np.ndarray:
    if samples.ndim == 3:
        return tones.displayed(samples)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return tones.from_palette(samples, _palette(header, int(samples.max()) + 1))
    measure = _modality(_for_frame(header, frame, "PixelValueTransformationSequence"))
    brightness = _voi(_for_frame(header, frame, "FrameVOILUTSequence"))
    if brightness is None:
        ends = measure(np.array(_range_without_padding(samples, header)))
        brightness = tones.ramp(ends.min(), ends.max())
    pixels = tones.shade(samples, lambda stored: brightness(measure(stored)))
    # MONOCHROME1 often comes with INVERSE, which then says the same thing again.
    is_inverse = header.get("PresentationLUTShape") == "INVERSE"
    return ~pixels if is_inverse or header.PhotometricInterpretation == "MONOCHROME1" else pixels


def _for_frame(header: Dataset, frame: int, keyword: str) -> Dataset:
    """Enhanced objects keep a transform with each frame, or once for all, and not at the top."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    groups = [*own, *header.get("SharedFunctionalGroupsSequence", [])]
    return next((group[keyword][0] for group in groups if group.get(keyword)), header)


def _modality(tags: Dataset) -> Curve:
    if tags.get("ModalityLUTSequence"):
        return _look_up(*_table(tags.ModalityLUTSequence[0]))
    slope, intercept = _number(tags, "RescaleSlope") or 1, _number(tags, "RescaleIntercept") or 0
    return lambda stored: slope * stored + intercept


def _voi(tags: Dataset) -> Curve | None:
    if tags.get("VOILUTSequence"):
        table, first = _table(tags.VOILUTSequence[0])
        # By the bits in use: tables that claim 16 often fill 12.
        return _look_up(table / (2 ** max(8, int(table.max()).bit_length()) - 1), first)
    centre, width = _number(tags, "WindowCenter"), _number(tags, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = tags.get("VOILUTFunction")
    if function == "SIGMOID":
        return lambda x: 1 / (1 + np.exp(-4 * (x - centre) / width))
    if function == "LINEAR_EXACT" or width < 1:
        return lambda x: (x - centre) / width + 0.5
    return lambda x: (x - centre + 0.5) / (width - 1) + 0.5


def _table(item: Dataset) -> tuple[np.ndarray, int]:
    """A lookup table's entries, and the value that the first stands for."""
    length, first, _ = item.LUTDescriptor
    length = length % 2**16 or 2**16
    entries = item.LUTData
    if isinstance(entries, bytes):
        words = "<u2" if item.original_encoding[1] else ">u2"
        entries = np.frombuffer(entries, words if len(entries) >= 2 * length else np.uint8)
    if first + length > 2**16:  # A negative value that was written as unsigned.
        first -= 2**16
    return np.array(entries, np.float64, ndmin=1)[:length], first


def _look_up(table: np.ndarray, first: int) -> Curve:
    return lambda values: np.interp(values, np.arange(first, first + len(table)), table)


def _palette(header: Dataset, length: int) -> np.ndarray:
    header.pop("PixelPresentation", None)  # pydicom would take the palette for a supplement.
    colours = apply_color_lut(np.arange(min(length, 2**16)), header)[:, :3]
    is_swapped = not header.original_encoding[1] and "RedPaletteColorLookupTableData" in header
    return colours.byteswap() if is_swapped else colours


def _range_without_padding(samples: np.ndarray, header: Dataset) -> tuple[float, float]:
    """A scanner fills the corners around a round field of view with a value far from the rest."""
    padding = header.get("PixelPaddingValue")
    if isinstance(padding, int):
        measured = samples[samples != np.array(padding).astype(samples.dtype)]
        if measured.size and (in_use := tones.range_in_use(measured))[0] < in_use[1]:
            return in_use
    return tones.range_in_use(samples)


def _number(tags: Dataset, keyword: str) -> float | None:
    value: Any = tags.get(keyword)
    if isinstance(value, MultiValue):
        value = value[0]
    return None if value in (None, "") else float(value)
