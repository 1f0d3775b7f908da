"""Decodes a DNG's sensor data, through tifffile's codecs.

LibRaw is slower at it, lacks JPEG XL, rescales floats by their content, and leaves memory
uninitialized where a tile is damaged.
"""

import math
import struct
import zlib
from typing import cast

import numpy as np
from tifffile import COMPRESSION, PLANARCONFIG, PREDICTOR, TIFF

from rawstage.core.arrays import Floats, Integers, Pixels
from rawstage.core.regions import Region, whole
from rawstage.errors import FileError
from rawstage.files.read import libraw
from rawstage.files.read.damage import check_whole
from rawstage.files.read.dng_tags import Dng
from rawstage.runtime import threads

_ROW_INTERLEAVE = 50975
_COLUMN_INTERLEAVE = 52547
_SUBTILE_BLOCK_SIZE = 50974
_GOPRO_VC5 = 9
_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_LOST_END = bytes(256)
_JPEG_LOSSLESS_FRAME = 0xC3
_JPEG_FRAMES = range(0xC0, _JPEG_LOSSLESS_FRAME + 1)
_JPEG_SCAN = 0xDA
# How many pixels back each of the floating-point predictors looks.
_FLOAT_PREDICTORS = {
    PREDICTOR.FLOATINGPOINT: 1,
    PREDICTOR.FLOATINGPOINTX2: 2,
    PREDICTOR.FLOATINGPOINTX4: 4,
}
_MAX_THREADS = 8
_PIXELS_FOR_A_THREAD = 2**20


def _holds_jpeg(segment: bytes, samples: int) -> bool:
    """Whether the markers lead to a frame of so many samples, and to a scan that could fill it."""
    if not segment.startswith(_JPEG_START):
        return False
    if segment.endswith(_LOST_END) and not segment.rstrip(b"\0").endswith(_JPEG_END):
        return False
    place = len(_JPEG_START)
    needed = None
    while len(marker := segment[place : place + 10]) == 10 and marker[0] == 0xFF:
        _, kind, length, _, rows, columns, components = struct.unpack(">BBHBHHB", marker)
        if kind in _JPEG_FRAMES and rows * columns * components >= samples:
            needed = samples // 8 if kind == _JPEG_LOSSLESS_FRAME else 1  # at least a bit for each
        place += 1 if kind == 0xFF else 2 + length
        if kind == _JPEG_SCAN:
            return needed is not None and len(segment) - place >= needed
    return False


def _place(dng: Dng, index: int) -> tuple[Region, slice]:
    """The pixels of a strip or tile, and its channels. Only a tile can reach past the frame."""
    page = dng.raw
    rows, columns = (
        (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, dng.size[1])
    )
    across = math.ceil(dng.size[1] / columns)
    plane, index = divmod(index, math.ceil(dng.size[0] / rows) * across)
    region = whole((rows, columns)).moved(index // across * rows, index % across * columns)
    separate = page.planarconfig == PLANARCONFIG.SEPARATE
    channels = slice(plane, plane + 1) if separate else slice(0, dng.channels)
    return (region if page.is_tiled else region.overlap(whole(dng.size))), channels


def _segment(dng: Dng, index: int) -> bytes:
    start = dng.raw.dataoffsets[index]
    return dng.data[start : start + dng.raw.databytecounts[index]]


def check_segments(dng: Dng) -> None:
    """Every strip or tile must be there. Decoders make up what a JPEG lacks, and say nothing."""
    page = dng.raw
    if page.compression == _GOPRO_VC5:
        raise FileError(
            "GoPro's VC-5 compression is not supported; unpack it to DNG with GoPro's gpr_tools"
        )
    if page.compression not in TIFF.DECOMPRESSORS:
        raise FileError(f"the DNG's compression, number {int(page.compression)}, is unknown")
    if dng.integers_or(_SUBTILE_BLOCK_SIZE, 1, 1) != [1, 1]:
        raise FileError("a DNG that is stored in sub-tile blocks is not supported")
    count = math.prod(page.chunked)
    if min(len(page.dataoffsets), int(np.count_nonzero(page.databytecounts))) < count:
        raise FileError("damaged: some of the sensor data is missing")
    if page.compression in (COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY):
        for index in range(count):
            region, channels = _place(dng, index)
            samples = math.prod(region.overlap(whole(dng.size)).size) * (
                channels.stop - channels.start
            )
            if not _holds_jpeg(_segment(dng, index), samples):
                raise FileError(f"damaged: part {index + 1} of {count} holds no picture")


def _predicted_float24(dng: Dng, segment: bytes, shape: tuple[int, ...]) -> Floats:
    """Each row holds differences of its high bytes, then of the middle ones, then of the low."""
    import imagecodecs

    rows, columns, channels = shape
    length = rows * columns * channels * 3
    differences = np.frombuffer(zlib.decompressobj().decompress(segment, length), np.uint8)
    distance = _FLOAT_PREDICTORS[PREDICTOR(dng.raw.predictor)] * channels
    planes = differences.reshape(rows, -1, distance).cumsum(1, np.uint8).reshape(rows, 3, -1)
    return imagecodecs.float24_decode(planes.swapaxes(1, 2).tobytes(), byteorder=">").reshape(shape)


def _decode_into(dng: Dng, index: int, planes: Pixels) -> None:
    page = dng.raw
    region, channels = _place(dng, index)
    target = planes[*region.slices, channels]
    segment = _segment(dng, index)
    if page.bitspersample == 24 and page.predictor in _FLOAT_PREDICTORS:
        values = _predicted_float24(dng, segment, (*region.size, target.shape[2]))
    else:
        [values] = np.asarray(page.decode(segment, index, jpegtables=page.jpegtables)[0])
    target[:] = values[: target.shape[0], : target.shape[1]]


def _decoded(dng: Dng) -> Pixels:
    """[rows, columns, channels]"""
    page = dng.raw
    shape = (*dng.size, dng.channels)
    dtype = np.dtype(np.float32 if dng.is_float else page.dtype)
    as_in_memory = page.is_final and page.bitspersample == 8 * dtype.itemsize
    if as_in_memory and "S" not in page.axes[:2]:
        check_whole(dng.data, page.dataoffsets[0] + math.prod(shape) * dtype.itemsize)
        stored = np.ndarray(shape, dtype, dng.data, page.dataoffsets[0])
        return np.require(stored, requirements=["ALIGNED"])
    planes = np.empty(shape, dtype)
    wanted = math.ceil(math.prod(shape) / _PIXELS_FOR_A_THREAD)
    with threads.Pool(min(wanted, threads.available(), _MAX_THREADS)) as pool:
        indexes = range(math.prod(page.chunked))
        list(pool.map(lambda index: _decode_into(dng, index, planes), indexes))
    return planes


def _deinterleaved(stored: Pixels, axis: int, factor: int) -> Pixels:
    """Every `factor`-th line is stored first, then those that follow them, and so on."""
    if factor <= 1:
        return stored
    order = np.argsort(np.arange(stored.shape[axis]) % factor, kind="stable")
    return stored.take(np.argsort(order), axis)


def _linearized(dng: Dng, pixels: Pixels) -> Pixels:
    if dng.is_float:
        finite = np.isfinite([pixels.min(), pixels.max()]).all()
        return pixels if finite else np.nan_to_num(pixels, posinf=1, neginf=0)
    table = dng.numbers("LinearizationTable")
    if table is None:
        return pixels
    return table.astype(np.uint16).take(np.arange(2**16), mode="clip")[cast(Integers, pixels)]


def stored_pixels(dng: Dng) -> Pixels:
    """The whole frame in linear counts: [rows, columns], or [rows, columns, channels]."""
    try:
        pixels = _linearized(dng, _decoded(dng))
    except (ValueError, RuntimeError):
        if dng.is_float or dng.raw.compression not in (COMPRESSION.NONE, COMPRESSION.JPEG):
            raise
        pixels = libraw.stored_pixels(dng.data, (*dng.size, dng.channels))  # it knows more quirks
    pixels = _deinterleaved(pixels, 0, dng.integer_or(_ROW_INTERLEAVE, 1))
    pixels = _deinterleaved(pixels, 1, dng.integer_or(_COLUMN_INTERLEAVE, 1))
    return pixels[..., 0] if dng.channels == 1 else pixels
