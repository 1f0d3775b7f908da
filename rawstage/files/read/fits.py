"""FITS, as the programs that run astronomy cameras write it. Read through astropy."""

import contextlib
import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from fractions import Fraction
from typing import Any, BinaryIO

import numpy as np

from rawstage.core.arrays import Pixels
from rawstage.core.capture import Capture, Metadata
from rawstage.core.cfa import MONOCHROME, Cfa, shows_color
from rawstage.core.identity import Camera
from rawstage.core.records import Rig
from rawstage.errors import FileError, InputError, extra
from rawstage.files.read.bare import Stack, bare_capture, given_white
from rawstage.files.read.contents import check_size
from rawstage.files.read.damage import check_plain_data
from rawstage.options import Overrides

Header = Mapping[str, Any]

_MAX_SCALED_VALUE = 16  # floats run to about 1 or to 65535; a flat can lift them well past 1
_COUNTS = ("STACKCNT", "NCOMBINE", "NUMFRAME", "LIGH_CNT")  # of the frames in a stack
_MAX_DENOMINATOR = 10**6
_UNKNOWN_FILTER = "NoFilter"  # in a master whose frames named none
_TEMPERATURES = (-200, 100)  # in °C; drivers with no thermometer write values beyond


def _number(header: Header, *keywords: str) -> float | None:
    """Of the first keyword that has one. Some programs write numbers as text."""
    for keyword in keywords:
        with contextlib.suppress(KeyError, TypeError, ValueError):
            if math.isfinite(value := float(header[keyword])):
                return value
    return None


def _text(header: Header, keyword: str) -> str:
    value = header.get(keyword)
    return value.strip() if isinstance(value, str) else ""


def _pattern(header: Header) -> str:
    """At the top left of the upright picture, which is where BAYERPAT describes it."""
    letters = (_text(header, "BAYERPAT") or _text(header, "COLORTYP")).upper()
    if letters in ("", "NONE", "MONO", "MONOCHROME"):
        return MONOCHROME.name
    try:
        Overrides(pattern=letters)
    except InputError:
        raise FileError(f"the Bayer pattern {letters!r} is unknown; give --pattern") from None
    down = _number(header, "YBAYROFF", "BAYOFFY") or 0
    across = _number(header, "XBAYROFF", "BAYOFFX") or 0
    return Cfa(letters).starting_at(int(down), int(across)).pattern


def _shows_pattern(plane: Pixels) -> bool:
    sites = [np.nanmedian(plane[row::2, column::2]) for row, column in np.ndindex(2, 2)]
    return shows_color(np.array(sites))


def _white(header: Header, pixels: Pixels) -> float:
    """Cameras of fewer bits have their counts shifted up to fill 16."""
    saturation = _number(header, "SATURATE") or 0
    if saturation > 0:
        return saturation
    if pixels.dtype.itemsize == 1:
        return 255
    peak = float(pixels.max())
    if pixels.dtype.kind == "f" and peak < _MAX_SCALED_VALUE:
        return 1
    return max(65535, peak)


def _kind(header: Header) -> str:
    return (
        _text(header, "IMAGETYP") or _text(header, "FRAME") or _text(header, "FRAMETYP")
    ).lower()


def _role(header: Header) -> str:
    """Programs write "DARK", "Dark Frame", "Master Dark" and so on. A dark flat is a bias."""
    kind = _kind(header)
    if "dark" in kind and "flat" in kind:
        return "bias"
    return next((role for role in ("bias", "dark", "flat", "light") if role in kind), "")


def _setting(header: Header, *keywords: str) -> str:
    """As text, which is the same for 50, 50.0 and '50'. Drivers write -1 for none."""
    if (value := _number(header, *keywords)) is not None:
        return "" if value == -1 else f"{value:g}"
    return next(filter(None, (_text(header, keyword) for keyword in keywords)), "")


def _is_stacked(header: Header) -> bool:
    return "master" in _kind(header) or any((_number(header, each) or 0) > 1 for each in _COUNTS)


def _is_processed(header: Header, pixels: Pixels, white: float) -> bool:
    """Cameras write whole counts, so floats near 1 are a stacker's, unless merely converted."""
    scaled = white == 1 and (not _kind(header) or pixels.max() > 1)
    return bool(_is_stacked(header) or scaled or _text(header, "CALSTAT"))


def _rig(header: Header, processed: bool) -> Rig:
    temperature = _number(header, "CCD-TEMP", "CCD_TEMP", "SET-TEMP")
    if temperature is not None and not _TEMPERATURES[0] < temperature < _TEMPERATURES[1]:
        temperature = None
    # Other stackers may copy CREATOR from their frames.
    edited = header["BITPIX"] < 0 or "PROGRAM" in header or "CALSTAT" in header
    named_filter = _setting(header, "FILTER")
    return Rig(
        temperature=temperature,
        gain=_setting(header, "GAIN"),
        offset=_setting(header, "OFFSET", "BLKLEVEL"),
        readout_mode=_setting(header, "READOUTM", "READMODE"),
        binning=_setting(header, "XBINNING"),
        subframe=",".join(filter(None, (_setting(header, f"{axis}ORGSUBF") for axis in "XY"))),
        filter="" if named_filter == _UNKNOWN_FILTER else named_filter,
        processed=processed,
        keeps_bias=processed and "ASIAIR" in _text(header, "CREATOR") and not edited,
    )


def _metadata(header: Header, rig: Rig) -> Metadata:
    """The gain stands in for the ISO speed, so that darks and noise levels are matched by it."""
    model = _text(header, "INSTRUME")
    iso = _number(header, "ISOSPEED", "GAIN")
    seconds = _number(header, "EXPTIME", "EXPOSURE")
    focal_length = _number(header, "FOCALLEN")
    tags: dict[str, Any] = {"Model": model}
    for name, value in (("ExposureTime", seconds), ("FocalLength", focal_length)):
        if value and 0 < value < _MAX_DENOMINATOR:
            tags[name] = (
                Fraction(value).limit_denominator(_MAX_DENOMINATOR if value < 1 else 1000),
            )
    with contextlib.suppress(ValueError):
        taken = datetime.fromisoformat(_text(header, "DATE-OBS"))
        tags["DateTimeOriginal"] = taken.strftime("%Y:%m:%d %H:%M:%S")
        tags["OffsetTimeOriginal"] = "+00:00"
    return Metadata(
        camera=Camera(model=model),
        iso=None if iso == -1 else iso,
        exposure_time=seconds,
        focal_length=focal_length or None,
        rig=rig,
        tags={name: value for name, value in tags.items() if value},
    )


def _capture(pixels: Pixels, header: Header, overrides: Overrides) -> Capture:
    if _text(header, "ROWORDER").upper() == "BOTTOM-UP":
        pixels = pixels[::-1]
    blank = np.argwhere(~np.isfinite(pixels)) if pixels.dtype.kind == "f" else np.zeros((0, 2), int)
    if len(blank):
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
    notes: tuple[str, ...] = ()
    if pixels.ndim == 2 and overrides.pattern is None:
        overrides = replace(overrides, pattern=_pattern(header))
        if overrides.pattern == MONOCHROME.name:
            notes = ("no Bayer pattern in the header: taking the frame for monochrome",)
    white = _white(header, pixels)
    if white > 65535 and white == pixels.max() and not given_white(overrides):
        notes += ("the values run past 16 bits: taking the highest for white, unless --white says",)
    capture = bare_capture(pixels, overrides, white)
    rig = _rig(header, _is_processed(header, pixels, white))
    return replace(
        capture,
        levels=replace(capture.levels, black_is_known=rig.processed and not rig.keeps_bias),
        metadata=_metadata(header, rig),
        bad_pixels=blank[:, :2],
        notes=notes,
    )


def _check_written(pixels: Pixels, header: Header) -> None:
    zero = _number(header, "BZERO") or 0
    all_ones = 255 if header["BITPIX"] == 8 else -1
    erased = zero + all_ones * (_number(header, "BSCALE") or 1)
    if header["BITPIX"] < 0 and set(pixels[..., -1, -1:].tobytes()[-4:]) == {0xFF}:
        pixels = np.nan_to_num(pixels, nan=erased)  # NaN equals nothing
    white = erased if header["BITPIX"] == 8 else _number(header, "SATURATE")
    check_plain_data(pixels.reshape(-1, *pixels.shape[-2:]), zero, erased, white)


def fits_stack(file: BinaryIO, overrides: Overrides) -> Stack:
    """Of the first image. A cube is a frame to each plane, unless it is red, green and blue."""
    fits = extra("astropy.io.fits", "fits")
    with warnings.catch_warnings(action="ignore"):  # few programs keep to the standard
        units = fits.open(file, memmap=False)
        image = next((unit for unit in units if unit.is_image and len(unit.shape) >= 2), None)
        if image is None or len(image.shape) > 3:
            raise FileError("the FITS file holds no picture of two or three axes")
        for unit in (units[0], image):  # or one unquoted text would spoil the whole header
            unit.verify("silentfix+ignore")
        header = dict(units[0].header) | dict(image.header)
    check_size(*image.shape[-2:])
    cube = len(image.shape) == 3
    is_rgb = cube and image.shape[0] == 3 and not overrides.pattern
    if is_rgb and "BAYERPAT" in header:  # stacking programs leave it in, after they demosaic
        is_rgb = not _shows_pattern(image.section[0])

    def capture(index: int) -> Capture:
        pixels = image.section[index] if cube and not is_rgb else image.data
        _check_written(pixels, header)
        return _capture(np.moveaxis(pixels, 0, -1) if is_rgb else pixels, header, overrides)

    length = image.shape[0] if cube and not is_rgb else 1
    return Stack(length, capture, checked=True, role=_role(header), stacked=_is_stacked(header))
