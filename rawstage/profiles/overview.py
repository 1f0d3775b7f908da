"""The installed profiles: `list`, `show` and `install`."""

import builtins
from dataclasses import asdict
from typing import Any

import numpy as np

from rawstage.core.records import Chart, Dark, Flat, Noise, Sharpness
from rawstage.errors import ProfileError
from rawstage.options import PathName
from rawstage.profiles import library, storage

PARTS = ("darks", "flats", "noise", "charts", "sharpness")


def figures(part: Dark | Flat | Noise | Chart | Sharpness) -> dict[str, Any]:
    """A measurement's numbers, ready for JSON."""
    values = {name: v for name, v in vars(part).items() if name not in ("master", "hot", "dead")}
    if isinstance(part, Dark):
        values |= {"hot_pixels": len(part.hot)}
    if isinstance(part, Flat):
        red, green, blue = part.rgb_gains
        shading = max(np.abs(np.log(each / green)).max() for each in (red, blue))
        values |= {"vignetting_stops": np.log2(green.max()), "color_shading": np.expm1(shading)}
        values |= {"dead_pixels": len(part.dead)}
        del values["gains"]
    return {name: np.asarray(value).tolist() for name, value in values.items()}


def list() -> builtins.list[dict[str, Any]]:
    """Each installed or shipped profile: its name, camera and parts."""
    described = []
    for path in library.files():
        entry = {"name": path.stem, "file": str(path), "shipped": path.parent == storage.SHIPPED}
        try:
            profile = storage.load(path)
            parts = [*profile.models, *(name for name in PARTS if getattr(profile, name))]
            described.append(entry | asdict(profile.camera) | {"parts": parts})
        except ProfileError as error:
            described.append(entry | {"error": str(error)})
    return described


def show(name: PathName, report: PathName | None = None) -> dict[str, Any]:
    """All of a profile's figures. A `report` folder gets them too, with masters and plots."""
    path = library.locate(name)
    profile = storage.load(path)
    shown = {"name": path.stem, "file": str(path), **asdict(profile.camera)}
    shown |= {"models": {each: profile.card.get(each, "") for each in profile.models}}
    shown |= {part: [figures(each) for each in getattr(profile, part)] for part in PARTS[:-1]}
    shown |= {"sharpness": profile.sharpness and figures(profile.sharpness)}
    if report is not None:
        from rawstage.files.write.report import Report
        from rawstage.profiles.plots import plot_dark, plot_flat, plot_noise

        folder = Report(report)
        folder.figures("profile", shown)
        for dark in profile.darks:
            plot_dark(folder, dark)
        for number, flat in enumerate(profile.flats, 1):
            plot_flat(folder, flat, number)
        for noise in profile.noise:
            plot_noise(folder, noise)
    return shown
