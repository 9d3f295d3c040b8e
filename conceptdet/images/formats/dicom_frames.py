"""The stored samples of one frame of a DICOM file, whatever its compression."""

import io
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels import as_pixel_options, get_decoder

from conceptdet.images import tones
from conceptdet.images.failures import (
    DAMAGED,
    UNSUPPORTED_COLOURS,
    UNSUPPORTED_COMPRESSION,
    Unreadable,
)
from conceptdet.images.formats import jpeg, jpeg2000, jpeg_header
from conceptdet.images.formats.dicom_file import DicomFile
from conceptdet.images.limits import check_pixels

# Named, so that pixels do not depend on what else is installed, and GDCM, which aborts on some
# damaged data, is used only where nothing else will do.
_PLUGINS = {
    uid.RLELossless: "pydicom",
    uid.JPEGLSLossless: "pyjpegls",
    uid.JPEGLSNearLossless: "pyjpegls",
    uid.JPEG2000Lossless: "pylibjpeg",
    uid.JPEG2000: "pylibjpeg",
    uid.HTJ2KLossless: "pylibjpeg",
    uid.HTJ2KLosslessRPCL: "pylibjpeg",
    uid.HTJ2K: "pylibjpeg",
}
_STORED_AS_RGB = jpeg_header.segment(jpeg_header.ADOBE, b"Adobe\0\x64\0\0\0\0\0")

Options = dict[str, Any]
"""How the samples are laid out, in pydicom's terms."""


def middle_frame(file: DicomFile) -> tuple[np.ndarray, int]:
    """(h, w) stored values or (h, w, 3) RGB, and the frame's number from 0."""
    element = file.pixel_element()
    options = as_pixel_options(file.header, pixel_keyword=file.pixel_keyword, pixel_vr=element.vr)
    options.setdefault("samples_per_pixel", 1)
    options.setdefault("planar_configuration", 0)
    if options["samples_per_pixel"] not in (1, 3):
        raise Unreadable(UNSUPPORTED_COLOURS)
    bytes_per_pixel = options["samples_per_pixel"] * options["bits_allocated"] // 8
    check_pixels(options["columns"], options["rows"], bytes_per_pixel)
    number = options["number_of_frames"] // 2
    if file.syntax in uid.UncompressedTransferSyntaxes:
        frames = memoryview(file.data)[element.start : element.start + element.length]
        return _decode(frames, number, file.syntax, options), number
    if file.syntax not in _PLUGINS and file.syntax not in uid.JPEGTransferSyntaxes:
        raise Unreadable(UNSUPPORTED_COMPRESSION)
    fragments = io.BytesIO(file.data)
    fragments.seek(element.start)
    frame = get_frame(
        fragments,
        number,
        number_of_frames=options["number_of_frames"],
        extended_offsets=options.pop("extended_offsets", None),
    )
    return _decompress(frame, file.syntax, options | {"number_of_frames": 1}), number


def _decompress(frame: bytes, syntax: uid.UID, options: Options) -> np.ndarray:
    if syntax != uid.RLELossless:
        # A codestream states its size again, and the decoder takes memory by that.
        format = jpeg2000 if syntax in uid.JPEG2000TransferSyntaxes else jpeg_header
        header = format.read_header(frame)
        shape = options["rows"], options["columns"], options["samples_per_pixel"]
        if (header.height, header.width, header.channels) != shape:
            raise Unreadable(DAMAGED)
    if syntax in uid.JPEGTransferSyntaxes:
        return _decompress_jpeg(frame, options)
    return _decode(encapsulate([frame]), 0, syntax, options)


def _decode(
    frames: bytes | memoryview, number: int, syntax: uid.UID, options: Options
) -> np.ndarray:
    samples, found = get_decoder(syntax).as_array(
        frames, index=number, raw=True, decoding_plugin=_PLUGINS.get(syntax, ""), **options
    )
    return _as_rgb(samples, str(found["photometric_interpretation"]))


def _decompress_jpeg(frame: bytes, options: Options) -> np.ndarray:
    colours = options["photometric_interpretation"]
    if colours == "RGB":
        # libjpeg takes three channels for YCbCr unless told. The stream's own markers still win.
        frame = jpeg_header.START + _STORED_AS_RGB + frame[len(jpeg_header.START) :]
    header = jpeg_header.read_header(frame)
    samples = jpeg.read_samples(frame, header)
    if header.channels == 3:
        return samples if header.is_ordinary else _as_rgb(samples, colours)
    # JPEG knows no sign, and bits above those stored may hold an overlay.
    values = samples[..., 0].view(f"{'ui'[options['pixel_representation']]}{samples.itemsize}")
    unused = 8 * samples.itemsize - min(options["bits_stored"], header.precision)
    values <<= unused
    values >>= unused
    return values


def _as_rgb(samples: np.ndarray, colours: str) -> np.ndarray:
    if samples.ndim == 2 or colours == "RGB":
        return samples
    if colours in ("YBR_FULL", "YBR_FULL_422"):
        return tones.from_ycbcr(samples)
    raise Unreadable(UNSUPPORTED_COLOURS)
