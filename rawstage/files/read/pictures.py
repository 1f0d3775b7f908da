"""Reads finished pictures: TIFF, PNG, JPEG and WebP."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import Image as Pillow

from rawstage.core.capture import MAX_PIXELS
from rawstage.core.picture import Picture
from rawstage.errors import FileError, RawstageError, cause
from rawstage.files.metadata import exif
from rawstage.files.read.raw import contents

MAX_PICTURE_PIXELS = MAX_PIXELS // 4
_PNG_COLOR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")


def _check_size(columns: int, rows: int) -> None:
    if columns * rows > MAX_PICTURE_PIXELS:
        raise FileError(
            f"{columns}×{rows} is past the limit of {MAX_PICTURE_PIXELS // 10**6} megapixels"
        )


def _png_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = 8
    while data[start + 4 : start + 8] not in (b"IDAT", b""):
        size = int.from_bytes(data[start : start + 4])
        yield data[start + 4 : start + 8], data[start + 8 : start + 8 + size]
        start += 12 + size


def _read_tiff(stream: io.BytesIO) -> Picture:
    tiff = tifffile.TiffFile(stream)
    page, kinds = tiff.pages.first, tifffile.PHOTOMETRIC
    _check_size(page.imagewidth, page.imagelength)
    if page.is_dng or page.photometric not in (0, 1, kinds.RGB, kinds.PALETTE, kinds.YCBCR):
        raise FileError("only gray and RGB pictures can be read, not CMYK, Lab or RAW")
    if sum(not each.aspage().is_reduced for each in tiff.pages[:8]) > 1:
        raise FileError("the TIFF has several pages; save each as a file")
    pixels = page.asarray()
    pixels = np.atleast_3d(np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels)
    if page.photometric == kinds.PALETTE and page.colormap is not None:
        pixels = (page.colormap.T[pixels[..., 0]] >> 8).astype(np.uint8)
    elif pixels.dtype.kind in "bu" and page.bitspersample < 8 * pixels.itemsize:
        wide = np.uint8 if page.bitspersample < 8 else np.uint16
        pixels = (pixels * (np.iinfo(wide).max / (2**page.bitspersample - 1))).round().astype(wide)
    if page.photometric == kinds.MINISWHITE:
        pixels = Picture(pixels).white - pixels if pixels.dtype.kind == "f" else ~pixels
    if tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        white = Picture(pixels).white
        straight = pixels[..., :-1] * white / np.maximum(pixels[..., -1:], 1e-9)
        pixels[..., :-1] = straight if white == 1 else straight.clip(0, white).round()
    return Picture(
        pixels, page.iccprofile, int(page.tags.valueof(274, 1)), exif.tags_in(stream.getvalue())
    )


def _read_with_pillow(data: bytes) -> Picture:
    with warnings.catch_warnings(action="ignore"), Pillow.open(io.BytesIO(data)) as image:
        _check_size(*image.size)
        if image.mode == "CMYK":
            raise FileError("only gray and RGB pictures can be read, not CMYK")
        image.load()
        chunks: Any = ()
        if image.format == "PNG":  # Pillow would cut 16-bit color to 8
            pixels = imagecodecs.png_decode(data)
            chunks = tuple(each for each in _png_chunks(data) if each[0] in _PNG_COLOR_CHUNKS)
        else:
            pixels = np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGBA"))
        tags = exif.tags_in(image.info.get("exif", b"").removeprefix(b"Exif\0\0"))
        orientation = image.getexif().get(274, 1)
        return Picture(
            np.atleast_3d(pixels), image.info.get("icc_profile"), orientation, tags, chunks
        )


def read_picture(path: Path) -> Picture:
    data = contents(path)
    try:
        with io.BytesIO(data) as stream:
            picture = _read_tiff(stream) if data[:2] in (b"II", b"MM") else _read_with_pillow(data)
    except (RawstageError, MemoryError):
        raise
    except Pillow.UnidentifiedImageError as error:
        raise FileError("not a TIFF, PNG or JPEG picture") from error
    except Exception as error:
        raise FileError(f"cut short or damaged ({cause(error)})") from error
    pixels = picture.pixels
    if pixels.ndim != 3 or pixels.shape[2] > 4 or pixels.dtype.str[1:] not in "u1 u2 f2 f4 f8":
        raise FileError(f"cannot use {pixels.dtype} samples in the shape {pixels.shape}")
    if not np.isfinite([pixels.min(), pixels.max()]).all():
        raise FileError("the picture holds NaN or infinity")
    return picture
