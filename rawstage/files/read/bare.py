"""Mosaics with no camera data: arrays, `.npy`, and TIFF, PNG or PGM files of one channel."""

import functools
import io
import math
import os
import re
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

import numpy as np
import tifffile

from rawstage.core.arrays import Pixels
from rawstage.core.capture import Capture, Levels, NoPreview
from rawstage.core.cfa import Cfa
from rawstage.errors import FileError
from rawstage.files.read.contents import all_of, check_size, length_of, opened
from rawstage.options import Overrides
from rawstage.parsing import unstacked

_GAP = rb"(?:\s|#[^\n\r]*[\n\r])+"  # white space and comments
PGM_HEADER = re.compile(rb"P([25])" + (_GAP + rb"(\d+)") * 3 + rb"\s")
_PNG_GRAY = 0
_PACKED_PLANES = 4  # as training data holds a Bayer mosaic, in an order that nothing records
_WHITE_OF_14_BITS = 2**14 - 1


class Stack(NamedTuple):
    """The frames of one file. Each is read when it is asked for."""

    length: int
    capture: Callable[[int], Capture]
    headerless: bool = False
    checked: bool = False  # for the blanks that a copy leaves
    role: str = ""  # light, dark, bias or flat, if the header says
    stacked: bool = False  # the header says that it was made of several frames


def checked_pixels(array: Pixels) -> Pixels:
    """[rows, columns] or [rows, columns, 3], in this machine's byte order."""
    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    fits = pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,)) and min(pixels.shape) >= 2
    if pixels.shape[2:] == (_PACKED_PLANES,):
        raise FileError(
            f"not a mosaic: the shape is {array.shape}; if these are its four sites, interleave "
            "them into [rows, columns]"
        )
    if not fits or pixels.dtype.kind not in "uif":
        raise FileError(f"not a mosaic: {array.dtype} of shape {array.shape}")
    check_size(*pixels.shape[:2])
    if pixels.dtype.kind == "f" and not np.isfinite([pixels.min(), pixels.max()]).all():
        raise FileError("the mosaic holds NaN or infinity")
    dtype = np.float32 if pixels.dtype == np.float16 else pixels.dtype.newbyteorder("=")
    return np.require(np.asarray(pixels), dtype, ["C_CONTIGUOUS", "ALIGNED"])


def given_cfa(overrides: Overrides) -> Cfa | None:
    return Cfa.named(overrides.pattern) if overrides.pattern else None


def given_white(overrides: Overrides) -> float | None:
    if overrides.white is None and overrides.bits:
        return 2.0**overrides.bits - 1
    return overrides.white


def _evident_white(pixels: Pixels) -> float:
    """A 12-bit sensor in a 16-bit file would come out nearly black, so nothing is guessed."""
    if pixels.dtype == np.uint8:
        return 255
    if pixels.dtype == np.uint16 and pixels.max() > _WHITE_OF_14_BITS:
        return 65535
    if pixels.dtype.kind == "f" and pixels.max() <= 1:
        return 1
    raise FileError("a bare mosaic needs --white or --bits (and --black, unless it is 0)")


def _check_bits(pixels: Pixels, bits: int) -> None:
    if pixels.max() >= 2**bits:
        raise FileError(
            f"the values reach {pixels.max()}, which is past {bits} bits: they may lie in the high "
            "bits of their words (--bits 16), or be in the other --byte-order"
        )


def bare_capture(array: Pixels, overrides: Overrides, white: float | None = None) -> Capture:
    """`white` is the level that the file states. An array of three channels is linear RGB."""
    pixels = checked_pixels(array)
    if pixels.ndim == 2 and overrides.pattern is None:
        raise FileError("a bare mosaic needs --pattern, such as RGGB or mono, and --white")
    if pixels.ndim == 3 and overrides.pattern:
        raise FileError(f"not a mosaic: {array.dtype} of shape {array.shape}")
    if overrides.bits and overrides.white is None:
        _check_bits(pixels, overrides.bits)
    white = given_white(overrides) or white or _evident_white(pixels)
    cfa = given_cfa(overrides)
    return Capture(pixels, cfa, Levels.uniform(0, white, 1 if cfa else 3), preview=NoPreview.BARE)


def npy_stack(file: BinaryIO, overrides: Overrides) -> Stack:
    """One frame, or several along the first axis."""
    array = np.load(file) if isinstance(file, io.BytesIO) else np.load(file.name, mmap_mode="r")
    frames = unstacked(array)
    if frames.ndim > 2:
        check_size(*frames.shape[1:3])
    return Stack(len(frames), lambda index: bare_capture(np.array(frames[index]), overrides))


class _Page(NamedTuple):
    start: int  # of its directory
    skipped: int = 0  # frames between the directory's own pixels and these


def _gray_pages(file: BinaryIO) -> list[_Page]:
    """Thumbnails apart. None, unless the TIFF is plain gray, or a mosaic that names no maker."""
    try:
        tiff = tifffile.TiffFile(file, offset=0)
        first = tiff.pages.first
    except Exception:  # LibRaw may still know it
        return []
    is_mosaic = first.photometric == tifffile.PHOTOMETRIC.CFA and "Make" not in first.tags
    is_gray = first.photometric == tifffile.PHOTOMETRIC.MINISBLACK
    if not (is_gray or is_mosaic) or first.is_dng or first.subifds:
        return []
    if len(tiff.pages) == 1 and tiff.series[0].is_truncated:  # as ImageJ saves a large stack
        return [_Page(first.offset, index) for index in range(tiff.series[0].size // first.size)]
    return [_Page(page.offset) for page in tiff.pages if not page.aspage().is_reduced]


@functools.lru_cache(2)
def _gray_pages_at(path: str, _version: tuple[int, ...]) -> list[_Page]:
    """Pages form a chain, which would otherwise be followed anew for each frame of a film."""
    with opened(path) as file:
        return _gray_pages(file)


def tiff_stack(file: BinaryIO, overrides: Overrides) -> Stack | None:
    """None for a TIFF that is not plain gray, as those of cameras are not."""
    if isinstance(file, io.BytesIO):
        pages = _gray_pages(file)
    else:
        status = os.fstat(file.fileno())
        pages = _gray_pages_at(file.name, (status.st_ino, status.st_size, status.st_ctime_ns))

    def capture(index: int) -> Capture:
        start, skipped = pages[index]
        tiff = tifffile.TiffFile(file, offset=0)
        tiff.filehandle.seek(start)
        page = tifffile.TiffPage(tiff, index)
        check_size(page.imagelength, page.imagewidth)
        page.dataoffsets = tuple(each + skipped * page.nbytes for each in page.dataoffsets)
        is_packed = page.bitspersample in range(9, 16)
        white = 2**page.bitspersample - 1 if is_packed else None
        return bare_capture(page.asarray(), overrides, white)

    return Stack(len(pages), capture) if pages else None


def png_stack(file: BinaryIO, overrides: Overrides) -> Stack:
    def capture(_: int) -> Capture:
        import imagecodecs

        data = all_of(file)
        if data[25] != _PNG_GRAY:
            raise FileError("not a mosaic: the PNG has more than one channel")
        check_size(int.from_bytes(data[20:24]), int.from_bytes(data[16:20]))
        gray = np.atleast_3d(imagecodecs.png_decode(data))[..., 0]  # a transparent level adds alpha
        return bare_capture(gray, overrides)

    return Stack(1, capture)


def pgm_stack(file: BinaryIO, header: re.Match[bytes], overrides: Overrides) -> Stack:
    """Binary frames may follow one another, each with the same header."""
    kind, columns, rows, largest = map(int, header.groups())
    check_size(rows, columns)
    dtype = np.dtype(">u2" if largest > 255 else "u1")
    pixel_bytes = rows * columns * dtype.itemsize
    head = header[0]
    if header.string.startswith(b"\r\n", len(head) - 1) and b"\r\n" in head:  # written on Windows
        head += b"\n"
    frame_bytes = len(head) + pixel_bytes
    in_text = kind == 2

    def capture(index: int) -> Capture:
        file.seek(index * frame_bytes)
        if file.read(len(head)) != head:
            raise FileError("the frames of the PGM have different headers; save each as a file")
        if in_text:
            values = np.array(file.read().split(), dtype)
        else:
            values = np.frombuffer(file.read(pixel_bytes), dtype)
        if values.size < rows * columns:
            raise FileError(f"cut short: {values.size:,} of {rows * columns:,} pixels are there")
        if values.max() > largest:
            raise FileError(
                f"the values reach {values.max()}, though the header says {largest}; if their low "
                f"bytes come first, give --size {columns}x{rows} --offset {len(head)} and --white"
            )
        # Programs write the most that 16 bits hold, whatever the sensor's depth.
        white = largest if largest < 65535 else None
        return bare_capture(values.reshape(rows, columns), overrides, white)

    begun = math.ceil((length_of(file) - len(head)) / frame_bytes)  # so that a cut one is named
    return Stack(1 if in_text else max(begun, 1), capture)
