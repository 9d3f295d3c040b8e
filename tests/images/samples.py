"""Makers of image files, sound and unsound."""

import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from conceptdet.images.failures import NotAnImage, Unreadable
from conceptdet.images.formats.jpeg_header import segment
from conceptdet.images.reader import decode

DICOM_COMPRESSIONS = {
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(
        frame, lossless=True, predictor=1, bitspersample=8 * frame.itemsize
    ),
    uid.JPEGLossless: lambda frame: imagecodecs.jpeg8_encode(
        frame, lossless=True, predictor=6, bitspersample=8 * frame.itemsize
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(
        frame, codecformat="j2k", mct=False
    ),
    uid.HTJ2KLossless: lambda frame: imagecodecs.htj2k_encode(frame, reversible=True),
    uid.JPEGBaseline8Bit: lambda frame: imagecodecs.jpeg8_encode(frame, level=98),
    uid.JPEGExtended12Bit: lambda frame: imagecodecs.jpeg8_encode(frame, 98, bitspersample=12),
}


def scene(channels=1, height=48, width=64, seed=0):
    """Smooth uint8 pixels from black to white, unlike under every flip and turn."""
    coarse = np.random.default_rng(seed).random((4, 5, channels))
    smooth = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.rint(255 * (smooth - smooth.min()) / np.ptp(smooth)).astype(np.uint8)


def saved(image, format, **options):
    """An array or a Pillow image as Pillow writes it."""
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, format, **options)
    return file.getvalue()


def animation(frames, format, **options):
    rest = [Image.fromarray(frame) for frame in frames[1:]]
    return saved(frames[0], format, save_all=True, append_images=rest, **options)


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def dataset(**tags):
    made = pydicom.Dataset()
    made.update(tags)
    return made


def dicom(samples=None, syntax=uid.ExplicitVRLittleEndian, **tags):
    """A file of (h, w) or (h, w, 3) samples, of a list of such frames, or without pixels."""
    made = dataset(
        SOPClassUID=uid.SecondaryCaptureImageStorage,
        SOPInstanceUID="1.2.3.4",
        PatientName="Private^Name",
    )
    made.file_meta = pydicom.FileMetaDataset()
    made.file_meta.TransferSyntaxUID = syntax
    if samples is not None:
        _add_pixels(made, samples if isinstance(samples, list) else [samples], syntax)
    made.update(tags)
    file = io.BytesIO()
    made.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _add_pixels(made, frames, syntax):
    first = frames[0]
    made.NumberOfFrames = len(frames)
    made.Rows, made.Columns = first.shape[:2]
    made.SamplesPerPixel = 3 if first.ndim == 3 else 1
    made.PhotometricInterpretation = "RGB" if first.ndim == 3 else "MONOCHROME2"
    made.PlanarConfiguration = 0
    made.BitsAllocated = 8 * first.itemsize
    if first.dtype.kind == "f":
        made.FloatPixelData = np.stack(frames).tobytes()
        return
    made.BitsStored = made.BitsAllocated
    made.HighBit = made.BitsStored - 1
    made.PixelRepresentation = int(first.dtype.kind == "i")
    if syntax in DICOM_COMPRESSIONS:
        if syntax not in uid.JPEG2000TransferSyntaxes:
            frames = [frame.view(f"u{frame.itemsize}") for frame in frames]
        made.PixelData = encapsulate([bytes(DICOM_COMPRESSIONS[syntax](f)) for f in frames])
    elif syntax == uid.RLELossless:
        made.compress(syntax, np.stack(frames).squeeze(), "pydicom", generate_instance_uid=False)
    else:
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        made.PixelData = np.stack(frames).astype(first.dtype.newbyteorder(order)).tobytes()


def one_of_each():
    """A small sound file of every format and DICOM compression, by name."""
    colour, deep = scene(3), scene().astype(np.uint16) * 16
    frames = [scene(3, seed=seed) for seed in range(3)]
    files = {
        "plain.jpg": saved(colour, "JPEG"),
        "progressive.jpg": saved(colour, "JPEG", progressive=True),
        "plain.png": saved(colour, "PNG"),
        "deep.png": saved(deep, "PNG"),
        "moving.png": animation(frames, "PNG"),
        "plain.tif": tiff(colour),
        "lzw.tif": saved(deep, "TIFF", compression="tiff_lzw"),
        "jpeg.tif": saved(colour, "TIFF", compression="jpeg"),
        "tiled.tif": tiff(deep, tile=(16, 16), compression="zlib"),
        "pages.tif": animation(frames, "TIFF"),
        "plain.bmp": saved(colour, "BMP"),
        "moving.gif": animation(frames, "GIF"),
        "lossy.webp": saved(colour, "WEBP"),
        "moving.webp": animation(frames, "WEBP", lossless=True),
        "plain.jp2": saved(colour, "JPEG2000"),
        "deep.jp2": saved(deep, "JPEG2000"),
        "plain.pgm": saved(scene(), "PPM"),
    }
    native = [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
    for syntax in [*native, uid.RLELossless, *DICOM_COMPRESSIONS]:
        samples = scene() if syntax == uid.JPEGBaseline8Bit else deep
        files[f"{syntax.keyword}.dcm"] = dicom(samples, syntax, WindowCenter=99, WindowWidth=999)
    return files


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def overwritten(data, position, new):
    return data[:position] + new + data[position + len(new) :]


def giants():
    """Small files that claim 100,000 x 100,000 pixels, or as many as their format can."""
    files = one_of_each()
    side = struct.pack(">II", 100_000, 100_000)

    def after(name, landmark, distance, new):
        return overwritten(files[name], files[name].index(landmark) + distance, new)

    png = files["plain.png"]
    pages = io.BytesIO(files["plain.tif"])
    with tifffile.TiffFile(pages) as file:
        file.pages[0].tags["ImageWidth"].overwrite(100_000)
        file.pages[0].tags["ImageLength"].overwrite(100_000)
    frame = b"\x2c" + struct.pack("<4H", 0, 0, 64, 48)
    return {
        "jpg": after("plain.jpg", b"\xff\xc0", 5, b"\xff\xdc" * 2),
        "png": png[:8] + png_chunk(b"IHDR", side + png[24:29]) + png[33:],
        "tif": pages.getvalue(),
        "strip.tif": after("jpeg.tif", b"\xff\xc0", 5, b"\xff\xdc" * 2),
        "bmp": overwritten(files["plain.bmp"], 18, struct.pack("<II", 100_000, 100_000)),
        "gif": overwritten(files["moving.gif"], 6, b"\xff" * 4),
        "frame.gif": after("moving.gif", frame, 5, b"\xff" * 4),
        "lossy.webp": overwritten(files["lossy.webp"], 26, b"\xff\x3f" * 2),
        "lossless.webp": overwritten(
            saved(scene(), "WEBP", lossless=True), 21, b"\xff" * 3 + b"\x0f"
        ),
        "moving.webp": overwritten(files["moving.webp"], 24, (99_999).to_bytes(3, "little") * 2),
        "jp2": after("plain.jp2", b"\xff\x4f\xff\x51", 8, side),
        "pgm": b"P5 100000 100000 255\n" + bytes(100),
        "dcm": dicom(scene(), Rows=65535, Columns=65535),
        "jpeg.dcm": after("JPEGBaseline8Bit.dcm", b"\xff\xc0", 5, b"\xff\xdc" * 2),
        "jpegls.dcm": after("JPEGLSLossless.dcm", b"\xff\xf7", 5, b"\xff" * 4),
        "jpeg2000.dcm": after("JPEG2000Lossless.dcm", b"\xff\x4f\xff\x51", 8, side),
    }


def slow_jpeg(side=9000, scans=480):
    """A sound progressive JPEG of a few hundred kilobytes that takes seconds to decode."""
    blocks = (side // 8) ** 2

    def scan(first, last, body):
        return segment(0xDA, bytes([1, 1, 0, first, last, 0])) + body

    # Each table has one code, a single 0 bit: no change of mean, and 16384 blocks without detail.
    one_code = b"\1" + bytes(15)
    runs = -(-blocks // 16384)
    return b"".join(
        [
            b"\xff\xd8" + segment(0xDB, b"\0" + b"\1" * 64),
            segment(0xC2, struct.pack(">BHHB", 8, side, side, 1) + b"\1\x11\0"),
            segment(0xC4, b"\x00" + one_code + b"\x00" + b"\x10" + one_code + b"\xe0"),
            scan(0, 0, bytes(-(-blocks // 8))),
            scan(1, 63, bytes(-(-15 * runs // 8))) * (scans - 1),
            b"\xff\xd9",
        ]
    )


def crashing_dicom():
    """Lossless JPEG with an unknown Adobe colour transform, at which GDCM aborts the process."""
    frame = bytes(DICOM_COMPRESSIONS[uid.JPEGLosslessSV1](scene(3)))
    damaged = overwritten(frame, frame.index(b"Adobe") + 11, b"\5")
    return dicom(scene(3), uid.JPEGLosslessSV1, PixelData=encapsulate([damaged]))


def outcome(data, name="x.jpg", decode=decode):
    """The pixels, or the reason why there are none."""
    try:
        return decode(data, name).pixels
    except Unreadable as error:
        return f"failed: {error}"
    except NotAnImage as error:
        return f"skipped: {error}"


def assert_shows(data, expected, within=0):
    pixels, expected = decode(data).pixels, np.asarray(expected)
    assert (pixels.dtype, pixels.shape) == (np.uint8, expected.shape)
    np.testing.assert_allclose(pixels.astype(int), expected, rtol=0, atol=within)
