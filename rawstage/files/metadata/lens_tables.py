"""The lens corrections that Sony, Fujifilm, Olympus and Panasonic embed, as curves."""

import numpy as np
from numpy.polynomial.polynomial import polyval

from rawstage.core.arrays import Floats
from rawstage.core.lens import RADII, Curve, LensCurves
from rawstage.files.metadata.blocks import SUBDIRECTORIES_TAG, Blocks
from rawstage.files.metadata.directory import Directory
from rawstage.files.metadata.makers import raf_sensor

_SONY_TABLES = (0x7037, 0x7035, 0x7032)  # distortion, lateral color, vignetting
_SONY_SHADING, _SONY_ENCIPHERED = 0x2011, 0x9405
_SONY_AUTO = 2
_SONY_KNOTS, _SONY_APS_C_KNOTS = 16, 11
# By the enciphered block's first byte, which tells its layout: where the tables are in it.
_SONY_PLACES: dict[int, tuple[int, ...]] = dict.fromkeys(b"\x3a\xb3\x7e\x9a\x25\xe1\x76", (0x64,))
_SONY_PLACES[0x8B] = (0x64, 0x3B8, 0x35C)
_SONY_HAS_TABLES = 0x5A
_SONY_CIPHER = bytes.maketrans(bytes(n**3 % 249 for n in range(249)), bytes(range(249)))

_FUJIFILM_DISTORTION, _FUJIFILM_COLOR, _FUJIFILM_VIGNETTING = 0xF00B, 0xF00F, 0xF010
_FUJIFILM_CROP_MODE = 0x104D
_FUJIFILM_CROPS = {2: 1.25, 4: 1.25}

_OLYMPUS_PROCESSING, _OLYMPUS_DISTORTION, _OLYMPUS_COLOR = 0x2040, 0x150A, 0x150C
_PANASONIC_DISTORTION = 0x0119


def _floats(directory: Directory, code: int) -> Floats:
    return np.array(directory.numbers(code), float)


def _sony_from_sensor_directory(main: Directory) -> list[Floats]:
    """Each table starts with its length."""
    sensor = main.child(SUBDIRECTORIES_TAG)
    tables = [np.frombuffer(sensor.raw(code)[:66], np.uint8) for code in _SONY_TABLES]
    words = [each[: len(each) // 2 * 2].view(sensor.order + "i2") for each in tables]
    return [each[1:][: max(each[0], 0) if len(each) else 0].astype(float) for each in words]


def _sony_from_maker_note(note: Directory) -> list[Floats]:
    """The copy that older bodies, and DNGs made from their files, have. Unused knots are 0."""
    block = note.raw(_SONY_ENCIPHERED)
    places = _SONY_PLACES.get(block[0], ()) if block else ()
    block = block.translate(_SONY_CIPHER)
    tables: list[Floats] = [np.zeros(0)] * 3
    if not places or len(block) < max(places) + 4 * _SONY_KNOTS or block[_SONY_HAS_TABLES] != 1:
        return tables
    rows = [np.frombuffer(block, "<i2", 2 * _SONY_KNOTS, at).reshape(2, -1) for at in places]
    knots = _SONY_KNOTS if rows[0][0, _SONY_APS_C_KNOTS:].any() else _SONY_APS_C_KNOTS
    for index, (row, colors) in enumerate(zip(rows, (1, 2, 1), strict=False)):
        tables[index] = row[:colors, :knots].ravel().astype(float)
    return tables


def _sony(blocks: Blocks) -> LensCurves:
    tables = _sony_from_sensor_directory(blocks.main)
    if not any(map(len, tables)):
        tables = _sony_from_maker_note(blocks.maker_note)
    distortion, color, vignetting = tables
    color = color[: len(color) // 2 * 2].reshape(2, len(color) // 2)

    def spread(values: Floats) -> Curve:
        return Curve(np.linspace(0, 1, values.shape[-1]), values)

    gains = 2 ** (2 ** (vignetting / 2**13 - 1) - 0.5)
    return LensCurves(spread(1 + distortion / 2**14), spread(1 + color / 2**21), spread(gains))


def shading_is_compensated(maker: str, blocks: Blocks) -> bool:
    """Sony's cameras can even out vignetting in the sensor data itself."""
    return maker == "sony" and blocks.maker_note.integer(_SONY_SHADING) == _SONY_AUTO


def _fujifilm(data: bytes, note: Directory) -> LensCurves:
    """A table is one number, then radii, then as many values for each color."""
    sensor = raf_sensor(data)
    crop = _FUJIFILM_CROPS.get(note.integer(_FUJIFILM_CROP_MODE), 1)

    def table(code: int, colors: int, center: float) -> Curve:
        numbers = _floats(sensor, code)[1:]
        knots = len(numbers) // (1 + colors)
        rows = numbers[: knots * (1 + colors)].reshape(1 + colors, knots)
        if knots and rows[0, 0] > 0:
            rows = np.column_stack([[0, *[center] * colors], rows])
        return Curve(rows[0] * crop, rows[1] if colors == 1 else rows[1:])

    seen, percent = table(_FUJIFILM_DISTORTION, 1, 0)
    ratios = 1 + percent / 100
    radii, shifts = table(_FUJIFILM_COLOR, 2, 0)
    places, brightness = table(_FUJIFILM_VIGNETTING, 1, 100)
    return LensCurves(
        Curve(seen / ratios, ratios), Curve(radii, 1 + shifts), Curve(places, 100 / brightness)
    )


def _olympus(note: Directory) -> LensCurves:
    processing = note.child(_OLYMPUS_PROCESSING)
    curves = LensCurves()
    terms = _floats(processing, _OLYMPUS_DISTORTION)
    if len(terms) == 4 and terms[:3].any():  # the fourth is a zoom, which is found anew
        ratios = polyval(RADII**2, [1, *terms[:3]])
        curves = curves._replace(distortion=Curve(RADII, ratios))
    terms = _floats(processing, _OLYMPUS_COLOR)
    if len(terms) == 6:
        ratios = 1 + polyval(RADII**2, terms.reshape(2, 3).T)
        curves = curves._replace(lateral_color=Curve(RADII, ratios))
    return curves


def _panasonic(main: Directory) -> LensCurves:
    """Its polynomial goes from the sensor to the true picture."""
    block = main.raw(_PANASONIC_DISTORTION)
    words = np.frombuffer(block, "<i2") if len(block) == 32 else None
    if words is None or words[7] & 15 != 1:
        return LensCurves()
    a, b, c = words[[8, 4, 11]] / 2**15
    seen = RADII[RADII <= 1]
    growth = polyval(seen**2, [1, a, b, c])
    return LensCurves(Curve(seen * growth, 1 / growth))


def lens_curves(maker: str, data: bytes, blocks: Blocks) -> LensCurves:
    """Tables that are empty or absurd are left out."""
    with np.errstate(all="ignore"):
        if maker == "sony":
            curves = _sony(blocks)
        elif data.startswith(b"FUJIFILM"):
            curves = _fujifilm(data, blocks.maker_note)
        elif maker == "olympus":
            curves = _olympus(blocks.maker_note)
        elif data.startswith(b"IIU\0"):
            curves = _panasonic(blocks.main)
        else:
            curves = LensCurves()
        return curves.plausible()
