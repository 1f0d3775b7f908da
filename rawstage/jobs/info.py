"""`info`: what is read from a file, and what a conversion would do with it."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from rawstage.core.capture import Metadata
from rawstage.core.cfa import GREEN
from rawstage.core.keywords import with_options
from rawstage.core.orientation import ORIENTATIONS
from rawstage.core.tags import Tags
from rawstage.errors import FileError, cause
from rawstage.files.discovery import LARGE_BYTES, Found, find_files, raw_suffixes
from rawstage.files.metadata.reading import read_metadata
from rawstage.files.read.contents import length_of, opened
from rawstage.files.read.frames import frame_count
from rawstage.jobs.workers import Workers, read_in_time
from rawstage.options import Options, Paths
from rawstage.profiles import library
from rawstage.settings import build

if TYPE_CHECKING:  # only the worker needs numba
    from rawstage.pipeline.plan import Plan

_MAX_BLACK_LEVELS = 36
_HEADER_BYTES = 2**22


class Description(TypedDict, total=False):
    """Sizes are [width, height] and levels are in counts. What a file does not state is None."""

    file: str
    error: str  # only for a refused file, which has no keys past `location`
    make: str
    model: str
    serial: str
    lens: str
    iso: float | None
    exposure_time: float | None  # in seconds
    aperture: float | None
    focal_length: float | None  # in millimeters
    date: str | None
    artist: str | None
    copyright: str | None
    location: list[float] | None  # degrees north and east
    frames: int  # all that follows is of the first
    sensor_size: list[int]
    output_size: list[int]
    pattern: str | None  # None where every pixel has all three colors
    black: list[float]
    white: list[float]
    saturation: float  # the share of the range at which the sensor clips
    orientation: int  # EXIF's code
    pixel_aspect: float
    crop: list[int] | None  # left, top, width and height
    white_balance: list[float]
    to_srgb: list[list[float]]
    baseline_exposure: float  # in stops
    gain_maps: int
    gain_table: bool
    bad_pixels: int
    lens_distortion: bool  # whether a DNG has a warp
    lens_correction: str
    noise_profile: dict[str, tuple[float, float, float]] | None
    noise: dict[str, float] | None  # `a` and `b` for green, and `shown` in levels of 255
    denoise: float  # the strength that is applied
    blur: dict[str, float] | None  # in pixels, in the `middle` and the `corners`
    quality: str
    look: str | None  # None for linear output
    profile: str
    notes: list[str]


def _location(tags: Tags) -> list[float] | None:
    if not {"GPSLatitude", "GPSLongitude"} <= tags.keys():
        return None
    angles = []
    for name in ("GPSLatitude", "GPSLongitude"):
        degrees = float(np.polyval(np.array(tags[name], float)[::-1], 1 / 60))
        angles.append(round(-degrees if tags.get(f"{name}Ref") in ("S", "W") else degrees, 6))
    return angles


def _shot(metadata: Metadata) -> Description:
    return {
        "make": metadata.camera.make,
        "model": metadata.camera.model,
        "serial": metadata.camera.serial,
        "lens": metadata.lens,
        "iso": metadata.iso,
        "exposure_time": metadata.exposure_time,
        "aperture": metadata.aperture,
        "focal_length": metadata.focal_length,
        "date": metadata.tags.get("DateTimeOriginal"),
        "artist": metadata.tags.get("Artist"),
        "copyright": metadata.tags.get("Copyright"),
        "location": _location(metadata.tags),
    }


def _found(plan: "Plan") -> Description:
    """Neither the noise nor the blur is looked for, unless the options need it."""
    detail = plan.detail
    found: Description = {"noise": None, "denoise": round(detail.cleaning.amount, 2)}
    found |= {"blur": None, "quality": detail.quality}
    if noise := detail.noise:
        shown = round(detail.shown_noise, 1)
        found["noise"] = {"a": float(noise.a[GREEN]), "b": float(noise.b[GREEN]), "shown": shown}
    if blur := detail.blur:
        found["blur"] = {"middle": round(blur.middle, 2), "corners": round(blur.corners, 2)}
    return found


def describe(plan: "Plan", frames: int = 1) -> Description:
    from rawstage.pipeline.framing import lens_report
    from rawstage.pipeline.order import render

    capture = plan.capture
    rows, columns, _ = render(plan).shape
    crop = capture.crop
    noise = capture.noise
    return {
        **_shot(capture.metadata),
        "frames": frames,
        "sensor_size": list(capture.size[::-1]),
        "output_size": [columns, rows],
        "pattern": capture.cfa.name if capture.cfa else None,
        "black": capture.levels.black.ravel()[:_MAX_BLACK_LEVELS].tolist(),
        "white": capture.levels.white.tolist(),
        "saturation": plan.corrections.saturation,
        "orientation": ORIENTATIONS[capture.flip],
        "pixel_aspect": capture.pixel_aspect,
        "crop": [crop.left, crop.top, *crop.size[::-1]] if crop else None,
        "white_balance": plan.coloring.shot_gains.tolist(),
        "to_srgb": plan.coloring.to_srgb.tolist(),
        "baseline_exposure": capture.baseline_exposure,
        "gain_maps": len(capture.gain_maps),
        "gain_table": capture.gain_table is not None,
        "bad_pixels": len(plan.corrections.bad_pixels),
        "lens_distortion": capture.warp is not None,
        "lens_correction": lens_report(plan),
        "noise_profile": {"a": noise.a, "b": noise.b} if noise else None,
        **_found(plan),
        "look": plan.look_choice.name,
        "profile": plan.profile.name,
        "notes": list(plan.notes),
    }


def _from_header(path: Path) -> Description:
    """What a refused file still says, if it says anything."""
    with contextlib.suppress(FileError, OSError), opened(path) as file:
        length = length_of(file)
        facts = _shot(read_metadata(file.read(length if length <= LARGE_BYTES else _HEADER_BYTES)))
        if any(facts.values()):
            return facts
    return {}


def _in_worker(path: Path, options: Options) -> Description:
    frames = frame_count(path, options.overrides)
    capture = read_in_time(path, options.overrides, 0)
    from rawstage.jobs.preparation import plan_with_masters

    return describe(plan_with_masters(capture, options), frames)


def _described(found: Found, options: Options, workers: Workers) -> Description:
    name: Description = {"file": str(found.path)}
    try:
        return name | workers.call(_in_worker, found.path, options)
    except Exception as error:
        return name | {"error": found.problem or cause(error)} | _from_header(found.path)


@with_options(Options)
def info(paths: Paths, **options: Any) -> list[Description]:
    """Describe files: what is read from them, and which profile and fallbacks would apply.

    Args:
        paths: RAW files, and folders of them.

    Returns:
        One description for each file. That of a refused file has "error", and whatever its
        header says of the camera and the shot.

    Example:
        >>> [photo] = rawstage.info("photo.dng")
        >>> photo["pattern"], "error" in photo
        ('RGGB', False)
    """
    settings = build(Options, options)
    if settings.profile is not None:
        library.locate(settings.profile)
    files = find_files(paths, raw_suffixes(bool(settings.pattern)))
    with contextlib.closing(Workers()) as workers:
        return [_described(found, settings, workers) for found in files]
