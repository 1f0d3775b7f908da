"""Reads a RAW file, through LibRaw, into a `Capture`."""

import io
import logging
import os
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import rawpy
import tifffile

from rawstage.core.arrays import Floats, Integers, Pixels
from rawstage.core.camera_color import D65_KELVIN, CameraColor, Illuminant, usable_gains
from rawstage.core.capture import MAX_PIXELS, Capture, Levels
from rawstage.core.cfa import BAYER_PATTERNS, Cfa
from rawstage.core.regions import Region, whole
from rawstage.core.spaces import D65
from rawstage.errors import FileError, InputError, RawstageError, cause
from rawstage.files.discovery import open_file
from rawstage.files.metadata import containers
from rawstage.files.metadata.exif import read_metadata
from rawstage.files.read.dng import CFA, Dng, directories
from rawstage.files.read.opcodes import pixels_equal_to

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | rawpy.RawPy

_LINEAR: dict[str, Any] = {"gamma": (1, 1), "output_bps": 16, "no_auto_bright": True}
_LINEAR |= {"user_flip": 0, "adjust_maximum_thr": 0}
NOT_BAYER = "not a plain Bayer mosaic: LibRaw made the linear RGB"
_CONVERT_FIRST = "convert it to a lossless-JPEG DNG first, with Adobe DNG Converter"
_UNDECODABLE = {
    52546: f"JPEG XL compression is not supported; {_CONVERT_FIRST}",
    9: "GoPro's VC-5 compression is not supported; unpack it to DNG with GoPro's gpr_tools",
}

# Both complain about every RAW that only resembles TIFF.
for _library in ("exifread", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def contents(source: Source) -> bytes:
    data: Any
    if isinstance(source, str | os.PathLike):
        with open_file(source) as file:
            data = file.read()
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    elif not isinstance(data := getattr(source, "read", str)(), bytes):
        raise InputError("expected a path, bytes, a binary file or an open rawpy image")
    if not data:
        raise FileError("the file is empty")
    return data


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise FileError(f"{columns}×{rows} is past the limit of {MAX_PIXELS // 10**6} megapixels")


def _bayer_sites(raw: Any) -> tuple[Cfa, Integers] | None:
    """The visible area's pattern, and LibRaw's color index at each of its sites."""
    if raw.raw_type != rawpy.RawType.Flat or raw.num_colors != 3:
        return None
    try:
        indexes = raw.raw_pattern
    except NotImplementedError:
        return None
    if indexes.shape != (2, 2) or indexes.max() > 3:
        return None
    indexes = np.roll(indexes, (-raw.sizes.top_margin, -raw.sizes.left_margin), (0, 1))
    pattern = "".join(chr(raw.color_desc[index]) for index in indexes.flat)
    return (Cfa(pattern), indexes) if pattern in BAYER_PATTERNS else None


def _color(raw: Any) -> CameraColor:
    illuminants, daylight = [], usable_gains(raw.daylight_whitebalance)
    to_srgb, from_xyz = raw.color_matrix[:, :3].astype(float), raw.rgb_xyz_matrix[:3].astype(float)
    if abs(np.linalg.det(to_srgb)) > 1e-6:
        illuminants = [
            Illuminant.balanced_by(np.ones(3) if daylight is None else daylight, to_srgb)
        ]
    elif abs(np.linalg.det(from_xyz)) > 1e-6:
        illuminants = [Illuminant.derived(from_xyz, D65_KELVIN, D65)]
    gains = raw.camera_whitebalance
    return CameraColor(usable_gains(gains), tuple(illuminants), wants_automatic=gains[0] < 0)


def _camera_rgb(raw: Any, gains: Floats, **settings: Any) -> tuple[Floats, Floats]:
    """Demosaiced in balance, without clipping. Each channel's white level undoes the balance."""
    settings |= {"user_wb": [*gains, gains[1]], "output_color": rawpy.ColorSpace.raw}
    pixels = raw.postprocess(highlight_mode=rawpy.HighlightMode.Ignore, **settings, **_LINEAR)
    return pixels, 65535 * gains / gains.max()


def libraw_demosaic(data: bytes, gains: Floats, method: str) -> tuple[Floats, Floats]:
    """Camera RGB by one of LibRaw's methods, and each channel's white level."""
    with rawpy.imread(io.BytesIO(data)) as raw:
        return _camera_rgb(raw, gains, demosaic_algorithm=rawpy.DemosaicAlgorithm[method])


def libraw_ahd(mosaic: Pixels, cfa: Cfa) -> Floats:
    """LibRaw's default demosaicing of a balanced 16-bit mosaic, from 0 to 1."""
    tags: Any = [(33421, "H", 2, (2, 2)), (33422, "B", 4, cfa.colors.ravel().tolist())]
    tags += [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "rawstage"), (272, "s", 0, "mosaic")]
    tifffile.imwrite(dng := io.BytesIO(), mosaic, photometric=CFA, metadata=None, extratags=tags)
    return np.divide(*libraw_demosaic(dng.getvalue(), np.ones(3), "AHD"), dtype=np.float32)


def _through_libraw(raw: Any, color: CameraColor) -> Capture:
    """Linear RGB for the sensors that our demosaicer does not fit."""
    if raw.num_colors == 3:
        gains = color.gains_for(D65) if color.as_shot is None else color.as_shot
        pixels, white = _camera_rgb(
            raw, np.ones(3) if raw.raw_type == rawpy.RawType.Stack else gains
        )
    else:
        pixels, white = raw.postprocess(use_camera_wb=True, **_LINEAR), np.array(65535)
        color = CameraColor(np.ones(3), (Illuminant.balanced_by(np.ones(3), np.eye(3)),))
    pixels = np.broadcast_to(np.atleast_3d(pixels)[..., :3], (*pixels.shape[:2], 3))
    return Capture(pixels, None, Levels.uniform(0, white, 3), color, notes=(NOT_BAYER,))


def _capture(raw: Any, data: bytes, dng: Dng | None) -> Capture:
    sizes, color, metadata = raw.sizes, _color(raw), read_metadata(data, raw.other, raw.lens)
    corner, size = (sizes.top_margin, sizes.left_margin), (sizes.height, sizes.width)
    visible = whole(size).moved(*corner).slices
    if dng and raw.num_colors == 3:
        color = dng.color(color)
    # LibRaw corrects Phase One's black level and defects only while it demosaics.
    sites = None if b"IIII" in data[:16] or b"MMMM" in data[:16] else _bayer_sites(raw)
    floats = dng.float_pixels()[visible] if dng and dng.is_float else None
    linear = dng and dng.raw.samplesperpixel == raw.num_colors == 3
    if sites:
        black = np.take(raw.black_level_per_channel, sites[1])
        pixels = raw.raw_image_visible.copy() if floats is None else floats
        capture = Capture(pixels, sites[0], Levels.uniform(black, raw.white_level), color)
        if data.startswith(b"IIU\0"):  # Panasonic marks bad pixels with 0
            capture = replace(capture, bad_pixels=pixels_equal_to(pixels, 0))
    elif linear:  # LibRaw's own scaling is off by the black level for these
        pixels = raw.raw_image_visible[..., :3].copy() if floats is None else floats
        capture = Capture(
            pixels, None, Levels.uniform(0, raw.white_level, 3), color, notes=(NOT_BAYER,)
        )
    else:
        capture = _through_libraw(raw, color)
    if capture.size == size:  # otherwise LibRaw has stretched or turned it already
        crop = whole((sizes.crop_height, sizes.crop_width))
        crop = crop.moved(sizes.crop_top_margin - corner[0], sizes.crop_left_margin - corner[1])
        capture = replace(capture, pixel_aspect=sizes.pixel_aspect, crop=crop)
        if dng and (sites or linear):
            capture = replace(capture, levels=dng.levels(corner, size, capture.levels))
        capture = dng.complete(capture, corner) if dng else capture
    return _checked(replace(capture, flip=sizes.flip & 7, metadata=metadata))


def _checked(capture: Capture) -> Capture:
    if not 0.2 <= capture.pixel_aspect <= 5:
        raise FileError(f"the pixel aspect ratio of {capture.pixel_aspect:g} is out of range")
    crop = (capture.crop or Region(0, 0, 0, 0)).overlap(whole(capture.size))
    return replace(capture, crop=crop if min(crop.size) > 0 else None)


def _check_whole(data: bytes, pages: list[Any], pixels: int) -> None:
    if (end := containers.sensor_data_end(data, pages, pixels)) > len(data):
        raise FileError(
            f"cut short: the sensor data ends at byte {end:,}, the file at {len(data):,}"
        )


def _refusal(error: Exception, data: bytes) -> str:
    if isinstance(error, rawpy.LibRawTooBigError):
        return "damaged: the header claims an impossible size"
    if not isinstance(error, rawpy.LibRawFileUnsupportedError):
        detail = error.args[0].decode() if isinstance(error.args[0], bytes) else error.args[0]
        return f"cut short, damaged or not a RAW file (LibRaw: {detail})"
    if b"NIKON Z" in data[:4096]:
        return f"Nikon's High Efficiency compression is not supported; {_CONVERT_FIRST}"
    return "not a RAW file that LibRaw knows, or cut short"


def _decode(data: bytes, pages: list[Any]) -> Capture:
    dng = Dng.among(pages)
    if dng:
        check_size(dng.raw.imagelength, dng.raw.imagewidth)
        _check_whole(data, pages, 0)
        if dng.raw.compression in _UNDECODABLE:
            raise FileError(_UNDECODABLE[dng.raw.compression])
    with rawpy.RawPy() as raw:
        raw.open_buffer(io.BytesIO(data))
        check_size(raw.sizes.raw_height, raw.sizes.raw_width)
        _check_whole(data, pages, raw.sizes.raw_height * raw.sizes.raw_width)
        raw.unpack()
        return _capture(raw, data, dng)


def read_raw(source: Source) -> Capture:
    data = b"" if isinstance(source, rawpy.RawPy) else contents(source)
    try:
        with directories(data) as pages:
            return _decode(data, pages) if data else _capture(source, data, None)
    except (RawstageError, MemoryError):
        raise
    except rawpy.LibRawError as error:
        raise FileError(_refusal(error, data)) from error
    except Exception as error:
        raise FileError(f"damaged ({cause(error)})") from error
