"""`info`: what is read from a file, and what a conversion would do with it."""

import contextlib
from dataclasses import asdict
from typing import Any

import numpy as np

from rawstage.core.orientation import ORIENTATIONS
from rawstage.errors import cause
from rawstage.files.discovery import find_files, raw_suffixes
from rawstage.files.read import decoder
from rawstage.jobs.preparation import plan_with_masters
from rawstage.options import Options, Paths, build, source_and
from rawstage.pipeline.order import render
from rawstage.pipeline.plan import Plan
from rawstage.profiles import library


def _location(tags: dict[str, Any]) -> list[float] | None:
    if not {"GPSLatitude", "GPSLongitude"} <= tags.keys():
        return None
    signs = [-1 if tags.get(f"GPS{n}Ref") in ("S", "W") else 1 for n in ("Latitude", "Longitude")]
    angles = [
        np.polyval(np.array(tags[f"GPS{n}"], np.float64)[::-1], 1 / 60)
        for n in ("Latitude", "Longitude")
    ]
    return np.multiply(signs, angles).round(6).tolist()


def describe(plan: Plan) -> dict[str, Any]:
    capture, shape = plan.capture, render(plan).shape
    shot, crop = capture.metadata, capture.crop
    return {
        **asdict(shot.camera),
        "lens": shot.lens,
        "iso": shot.iso,
        "exposure_time": shot.exposure_time,
        "aperture": shot.aperture,
        "focal_length": shot.focal_length,
        "date": shot.tags.get("DateTimeOriginal"),
        "artist": shot.tags.get("Artist"),
        "copyright": shot.tags.get("Copyright"),
        "location": _location(shot.tags),
        "sensor_size": list(capture.size[::-1]),
        "output_size": [shape[1], shape[0]],
        "pattern": capture.pattern,
        "black": capture.levels.black.ravel()[:16].tolist(),
        "white": capture.levels.white.tolist(),
        "saturation": plan.corrections.saturation,
        "orientation": ORIENTATIONS[capture.flip],
        "pixel_aspect": capture.pixel_aspect,
        "crop": crop and [crop.left, crop.top, *crop.size[::-1]],
        "white_balance": plan.coloring.shot_gains.tolist(),
        "to_srgb": plan.coloring.to_srgb.tolist(),
        "baseline_exposure": capture.baseline_exposure,
        "gain_maps": len(capture.gain_maps),
        "bad_pixels": len(plan.corrections.bad_pixels),
        "lens_distortion": capture.warp is not None,
        "noise_profile": capture.noise and {"a": capture.noise.a, "b": capture.noise.b},
        "profile": plan.profile.name,
        "notes": list(plan.notes),
    }


@source_and(Options)
def info(paths: Paths, **options: Any) -> list[dict[str, Any]]:
    """One description for each file. That of a bad file has only "file" and "error"."""
    settings, described = build(Options, options), []
    if settings.profile is not None:
        library.locate(settings.profile)
    with contextlib.closing(decoder.Decoders()) as decoders:
        for found in find_files(paths, raw_suffixes(bool(settings.pattern))):
            try:
                capture = decoders.read(str(found.path), settings.overrides)
                facts = describe(plan_with_masters(capture, settings))
            except Exception as error:
                facts = {"error": found.problem or cause(error)}
            described.append({"file": str(found.path)} | facts)
    return described
