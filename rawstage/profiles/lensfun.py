"""Finds a lens in lensfun's database, which the `lens` extra brings.

Names are matched here and not by lensfun, whose search always finds something: a wrong lens is
worse than none.
"""

import functools
import math
import re
import threading
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from rawstage.core.capture import Metadata
from rawstage.core.identity import Camera, camera_key
from rawstage.core.lens import RADII, Curve, LensCurves
from rawstage.core.regions import Size
from rawstage.errors import InputError, extra

Entry = Any  # one of lensfunpy's cameras or lenses, for which it has no types

FAR = 1000.0  # meters: where the focus is taken to be
SAME_SIZE = 1.1  # crop factors within this ratio are of one sensor format
FOCAL_SLACK = 1.05  # zooms report a little more than their names say
MAX_SUGGESTIONS = 4

# What spellings of one name differ by: product codes, Sigma's years, "mm" and "f/".
_NOISE = re.compile(r"\(s[ae]l\w+\)|(?<= )0\d\d$|(?<=\d) ?mm|(?<![a-z])(f ?/?|1:)(?=\d)|(?<=mm)f/?")
_SYNONYMS = {"art": "a", "contemporary": "c", "sports": "s"}
_loading = threading.Lock()


class Found(NamedTuple):
    name: str
    curves: LensCurves


@functools.cache
def _database() -> Entry:
    """Only the bundled one, so that results do not depend on what else is installed."""
    return extra("lensfunpy", "lens").Database(load_common=False)


@functools.cache
def _words(name: str) -> Counter[str]:
    words = re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+", _NOISE.sub(" ", name.casefold().strip()))
    return Counter(_SYNONYMS.get(word, word.removesuffix(".0")) for word in words)


def _title(lens: Entry) -> str:
    return lens.model if _words(lens.maker) & _words(lens.model) else f"{lens.maker} {lens.model}"


def _is_called(lens: Entry, name: str) -> bool:
    """Word for word, with or without its maker. Numbers alone fit too many lenses."""
    words = _words(name)
    maker = _words(lens.maker)
    return words - maker == _words(lens.model) - maker and any(map(str.isalpha, words))


def _like(lenses: list[Entry], name: str) -> list[Entry]:
    """Those whose names have the same numbers. Only these need a closer look."""
    numbers = [word for word in _words(name) if not word.isalpha()]
    return [
        lens
        for lens in lenses
        if all(each in lens.model for each in numbers)
        and all(each in _words(lens.model) for each in numbers)
    ]


def _body(camera: Camera, frame: Size) -> Entry | None:
    """Cameras whose sensors serve several aspects have an entry for each."""

    def is_ours(body: Entry) -> bool:
        model = body.model.split()[-1] if body.maker == "DJI" else body.model
        return camera_key(Camera(body.maker, model)) == key

    def misfit(body: Entry) -> float:
        ratio = re.fullmatch(r"(\d+):(\d+)", body.variant or "")
        return abs(int(ratio[1]) / int(ratio[2]) - max(frame) / min(frame)) if ratio else 0.05

    key = camera_key(camera)
    ending = camera.model[-2:].casefold()
    bodies = (each for each in _database().cameras if each.model.casefold().endswith(ending))
    return min(filter(is_ours, bodies), key=misfit, default=None) if key else None


def _fitting(body: Entry | None) -> list[Entry]:
    """The lenses that can be mounted on it, if need be with an adapter."""
    database = _database()
    if body is None:
        return database.lenses
    mounts = {body.mount}
    for mount in database.mounts:
        if mount.name == body.mount:
            mounts.update(mount.compat)
    return [lens for lens in database.lenses if mounts.intersection(lens.mounts)]


def _named(lenses: list[Entry], name: str, body: Entry | None) -> list[Entry]:
    """The entries of one lens, which may have been measured on several sensor formats."""
    like = _like(lenses, name)
    exact = [lens for lens in like if name in (lens.model, _title(lens))]
    called = [lens for lens in exact or like if _is_called(lens, name) or _title(lens) == name]
    if len({lens.maker.casefold() for lens in called}) == 1:
        return called
    wanted = _words(name)
    like.sort(
        key=lambda lens: (
            not body or body.mount not in lens.mounts,
            -(wanted & _words(_title(lens))).total(),
        )
    )
    titles = list(dict.fromkeys(map(_title, like)))[:MAX_SUGGESTIONS]
    hint = "; --lens chooses, such as " + " or ".join(f'"{title}"' for title in titles)
    raise InputError(f'lensfun has no one lens called "{name}"{hint if titles else ""}')


def _entries(shot: Metadata, chosen: str | None, body: Entry | None) -> list[Entry]:
    if chosen:
        return _named(_database().lenses, chosen, body)
    if body and body.mount[0].islower():  # lensfun's mark of a lens that is built in
        built_in = [lens for lens in _database().lenses if body.mount in lens.mounts]
        if bare := [lens for lens in built_in if " with " not in lens.model]:  # a converter
            return bare
    if not shot.lens:
        raise InputError("the file names no lens; --lens chooses one")
    return _named(_fitting(body), shot.lens, body)


def _crop_factor(shot: Metadata, body: Entry | None) -> float:
    """The file's own figure tells when a body used only the middle of its sensor."""
    equivalent = float(shot.tags.get("FocalLengthIn35mmFilm", [0])[0])
    zoomed = shot.tags.get("DigitalZoomRatio", [1])[0] > 1  # which crops only the JPEG
    stated = equivalent / shot.focal_length if shot.focal_length and not zoomed else 0
    if body is None:
        stated = stated or _crop_from_focal_plane(shot)
        if not stated:
            raise InputError("neither the file nor lensfun gives the size of this camera's sensor")
        return stated
    interchangeable = not body.mount[0].islower()
    return stated if interchangeable and stated > SAME_SIZE * body.crop_factor else body.crop_factor


def _crop_from_focal_plane(shot: Metadata) -> float:
    names = (
        "PixelXDimension",
        "PixelYDimension",
        "FocalPlaneXResolution",
        "FocalPlaneResolutionUnit",
    )
    width, height, resolution, unit = (float(shot.tags.get(name, [0])[0]) for name in names)
    pixels_in_millimeter = resolution / {2: 25.4, 3: 10}.get(int(unit), math.inf)
    return math.hypot(36, 24) * pixels_in_millimeter / (math.hypot(width, height) or math.inf)


def _focal_length(shot: Metadata, lens: Entry) -> float:
    if lens.min_focal == lens.max_focal and not shot.focal_length:
        return lens.min_focal
    if not shot.focal_length:
        raise InputError(f"the file gives no focal length for the {_title(lens)}")
    if not lens.min_focal / FOCAL_SLACK <= shot.focal_length <= lens.max_focal * FOCAL_SLACK:
        raise InputError(f"the {_title(lens)} has no focal length of {shot.focal_length:g} mm")
    return shot.focal_length


def _ratios(lens: Entry, crop: float, focal: float, frame: Size, fault: str) -> Curve:
    """[3, n]: lensfun's own mapping of each color, along a row from the center outward."""
    lensfunpy = extra("lensfunpy", "lens")
    rows, columns = frame
    modifier = lensfunpy.Modifier(lens, crop, columns, rows)
    flags = getattr(lensfunpy.ModifyFlags, fault)
    modifier.initialize(focal, 8, FAR, scale=1.0, targeom=lens.type, flags=flags)
    radius = math.hypot(rows, columns) / 2
    center = (columns - 1) / 2
    offsets = RADII[4:] * radius  # nearer to the center, ratios drown in rounding
    sample = modifier.apply_subpixel_geometry_distortion
    seen = np.array([sample(center + each, (rows - 1) / 2, 1, 1)[0, 0, :, 0] for each in offsets])
    return Curve(RADII[4:], (seen.T - center) / offsets)


def _curves(entries: list[Entry], shot: Metadata, crop: float, frame: Size) -> LensCurves:
    """Each from the entry that has it and was measured on the sensor nearest in size."""
    focal = _focal_length(shot, entries[0])
    distortion = color = vignetting = None
    for lens in sorted(entries, key=lambda each: each.crop_factor):
        if lens.calib_distortion:
            radii, ratios = _ratios(lens, crop, focal, frame, "DISTORTION")
            distortion = Curve(radii, ratios[1])
        if lens.calib_tca:
            radii, ratios = _ratios(lens, crop, focal, frame, "TCA")
            color = Curve(radii, ratios[::2] / ratios[1])
        if lens.calib_vignetting and shot.aperture:
            terms = lens.interpolate_vignetting(focal, shot.aperture, FAR).terms
            radii = RADII[RADII <= 1]
            vignetting = Curve(
                radii, 1 / polyval((radii * lens.crop_factor / crop) ** 2, [1, *terms])
            )
    return LensCurves(distortion, color, vignetting).plausible()


def find(shot: Metadata, chosen: str | None, frame: Size) -> Found:
    """The lens that is `chosen`, or else the file's own. An error says why there is none."""
    with _loading:
        body = _body(shot.camera, frame)
    entries = _entries(shot, chosen, body)
    title = _title(entries[0])
    crop = _crop_factor(shot, body)
    covering = [lens for lens in entries if lens.crop_factor <= SAME_SIZE * crop]
    if not covering:
        raise InputError(f"lensfun has measured the {title} only on a smaller sensor")
    return Found(title, _curves(covering, shot, crop, frame))
