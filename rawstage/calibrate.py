"""Measurements and training that fill a camera's profile.

Each function takes files or folders and a profile, which is a file or an installed profile's
name. It creates the profile or changes its own part of it, and returns the figures. `report` names
a folder for plots, masters and JSON. `pattern`, `black` and `white` are as for `convert`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from rawstage.calibration import training
from rawstage.calibration.chart import measure_chart
from rawstage.calibration.dark import measure_darks
from rawstage.calibration.flat import measure_flats
from rawstage.calibration.frames import Frames, Progress, camera_name
from rawstage.calibration.noise import measure_noise
from rawstage.calibration.reports import Report
from rawstage.calibration.sharpness import find_edges, typical
from rawstage.errors import CalibrationError, ProfileError, naming
from rawstage.files.discovery import PICTURE_SUFFIXES, RAW_SUFFIXES, existing_files, frame_files
from rawstage.files.references import CLASSIC, CLASSIC_LAB, read_references
from rawstage.frame import Frame
from rawstage.options import Options, PathName, Paths, build, checked, number, several
from rawstage.preparation import overrides
from rawstage.profile import library, storage
from rawstage.profile.library import camera_key
from rawstage.profile.records import Camera, Profile
from rawstage.profiles import figures
from rawstage.sensor.matching import same_optics, same_setting

__all__ = ["chart", "dark", "flat", "noise", "sharpness", "train"]
SAME_LIGHT = 0.1  # in warmth: about 400 K in daylight
Figures = dict[str, Any]


class Common(TypedDict, total=False):
    report: PathName | None
    progress: Progress | None
    pattern: str | None
    black: float | Sequence[float] | None
    white: float | None


class _Session:
    """One command's frames, profile and report."""

    def __init__(self, profile: PathName, common: Any) -> None:
        installed = library.user_folder() / f"{profile}{storage.SUFFIX}"
        by_name = Path(profile).name == str(profile) and not Path(profile).exists()
        self.path = installed if by_name and installed.exists() else Path(profile)
        if self.path.resolve() == storage.GENERIC.resolve():
            raise ProfileError("the generic profile is for all cameras; name a new file")
        self.known = storage.load(self.path) if self.path.exists() else Profile()
        self.progress, folder = common.pop("progress", None), common.pop("report", None)
        self.report, self.options = (
            None if folder is None else Report(folder),
            build(Options, common),
        )

    def frames(self, paths: Paths, one_body: bool = True) -> Frames:
        files = frame_files(paths, bool(self.options.pattern))
        return Frames(files, overrides(self.options), self.progress, one_body)

    def _camera(self, known: Camera, camera: Camera) -> Camera:
        keys, serials = {camera_key(known), camera_key(camera)}, {known.serial, camera.serial}
        if len(keys - {None}) > 1 or len(serials - {""}) > 1:
            names = (
                f"{self.path} is for {camera_name(known)}, the frames from {camera_name(camera)}"
            )
            raise CalibrationError(f"different cameras: {names}")
        return replace(known if camera_key(known) else camera, serial=known.serial or camera.serial)

    def save(
        self, name: str, camera: Camera, change: Callable[[Profile], Profile], values: Figures
    ) -> Figures:
        saved = storage.update(
            self.path, lambda old: replace(change(old), camera=self._camera(old.camera, camera))
        )
        values = {"profile": str(self.path), "camera": camera_name(saved.camera), **values}
        if camera_key(saved.camera) is None:
            values["note"] = "no camera is named, so this profile applies only through --profile"
        if self.report:
            self.report.figures(name, values)
        return values


def _merged(old: Sequence[Any], new: Sequence[Any], same: Callable[[Any, Any], bool]) -> Any:
    return (*(each for each in old if not any(same(each, other) for other in new)), *new)


def dark(paths: Paths, profile: PathName, **common: Unpack[Common]) -> Figures:
    """Master darks, from two or more capped frames at each ISO and exposure time."""
    session = _Session(profile, common)
    darks = measure_darks(frames := session.frames(paths), least=2)

    def change(old: Profile) -> Profile:
        return replace(
            old,
            darks=_merged(old.darks, darks, lambda a, b: a.size == b.size and same_setting(a, b)),
        )

    values = session.save("dark", frames.camera, change, {"darks": list(map(figures, darks))})
    if session.report:
        for each in darks:
            session.report.dark(each)
    return values


def flat(paths: Paths, profile: PathName, **common: Unpack[Common]) -> Figures:
    """Master flats, from evenly lit frames at each lens setting."""
    session = _Session(profile, common)
    flats = measure_flats(frames := session.frames(paths), session.known.darks)

    def change(old: Profile) -> Profile:
        return replace(
            old,
            flats=_merged(old.flats, flats, lambda a, b: a.size == b.size and same_optics(a, b)),
        )

    values = session.save("flat", frames.camera, change, {"flats": list(map(figures, flats))})
    if session.report:
        for index, each in enumerate(flats, 1):
            session.report.flat(each, index)
    return values


def noise(paths: Paths, profile: PathName, **common: Unpack[Common]) -> Figures:
    """Noise for each ISO, from pairs of like frames or from ordinary photos."""
    session = _Session(profile, common)
    transfers = measure_noise(frames := session.frames(paths))

    def change(old: Profile) -> Profile:
        new = [each.noise for each in transfers]
        return replace(old, noise=_merged(old.noise, new, lambda a, b: a.iso == b.iso))

    rows = [
        figures(each.noise)
        | {"a_counts": np.multiply(each.noise.a, each.span).tolist()}
        | {"b_counts": np.multiply(each.noise.b, each.span**2).tolist()}
        | {"from": f"{each.pairs} pair(s)" if each.pairs else "single photos"}
        for each in transfers
    ]
    values = session.save("noise", frames.camera, change, {"noise": rows})
    if session.report:
        for each in transfers:
            session.report.noise(each.noise, each.points)
    return values


def chart(
    paths: Paths,
    profile: PathName,
    *,
    corners: Any = None,
    reference: PathName | None = None,
    **common: Unpack[Common],
) -> Figures:
    """Balance and matrix from a ColorChecker, one picture for each light.

    `corners` are four x, y pairs in the default output. `reference` is a CSV or CGATS file.
    """
    session = _Session(profile, common)
    references = CLASSIC_LAB if reference is None else read_references(Path(reference))
    if corners is not None:
        listed = (
            corners.replace(";", " ").replace(",", " ").split()
            if isinstance(corners, str)
            else np.ravel(corners)
        )
        corners = np.reshape(checked("corners", listed, several(number(-1e5, 1e6), 8)), (4, 2))
    frames, fits = session.frames(paths, one_body=False), []
    for path, capture in frames:
        frame = Frame(
            capture, Options(profile=storage.GENERIC), session.known.darks, session.known.flats
        )
        with naming(path):
            fits.append(measure_chart(frame, references, corners))

    def change(old: Profile) -> Profile:
        charts = old.charts
        for fit in fits:
            charts = _merged(
                charts, [fit.chart], lambda a, b: abs(a.warmth - b.warmth) < SAME_LIGHT
            )
        return replace(old, charts=charts)

    rows = []
    for fit in fits:
        errors = np.column_stack([fit.before, fit.after, fit.left_out])
        means = dict(
            zip(("before", "after", "leave_one_out"), errors.mean(0).tolist(), strict=True)
        )
        patches = dict(zip(CLASSIC, errors.round(2).tolist(), strict=True))
        rows.append(figures(fit.chart) | {"mean_delta_e": means, "patch_delta_e": patches})
    values = session.save("chart", frames.camera, change, {"charts": rows})
    if session.report:
        for index, fit in enumerate(fits, 1):
            session.report.chart(fit, index)
    return values


def sharpness(paths: Paths, profile: PathName, **common: Unpack[Common]) -> Figures:
    """MTF50 and blur width: the medians over the slanted edges in the frames."""
    session = _Session(profile, common)
    edges = find_edges(frames := session.frames(paths, one_body=False))
    found = typical(edges)
    values = figures(found) | {
        "blur_with_pixel": float(np.hypot(found.blur, 12**-0.5)),
        "edges": len(edges),
    }
    values = session.save(
        "sharpness", frames.camera, lambda old: replace(old, sharpness=found), values
    )
    if session.report:
        session.report.sharpness(edges)
    return values


def train(paths: Paths, profile: PathName, **common: Unpack[Common]) -> Figures:
    """Adapt the banks to a camera from its ordinary RAW files, or from full-color pictures."""
    session, rng = _Session(profile, common), np.random.default_rng(0)
    pictures = PICTURE_SUFFIXES - ({".tif", ".tiff"} if session.options.pattern else set())
    files = existing_files(paths, RAW_SUFFIXES | PICTURE_SUFFIXES | {".npy"})
    raws = [path for path in files if path.suffix.lower() not in pictures]
    # Beside RAW files, JPEGs are the camera's own demosaicing, and no truth.
    unfit = {".jpg", ".jpeg"} if raws else set()
    truths = [path for path in files if path.suffix.lower() in pictures - unfit]
    if len(raws) + len(truths) < 2:
        raise CalibrationError(
            "too few photos: training needs one to learn from and one to hold out"
        )
    scenes, camera = [training.picture_scene(path, session.known, rng) for path in truths], Camera()
    for path, capture in (frames := session.frames(raws, one_body=False)) if raws else ():
        with naming(path):
            scenes.append(training.photo_scene(capture, session.known, rng))
        camera = frames.camera
    held = range(
        min(training.HELD_OUT_EVERY, len(scenes)) - 1, len(scenes), training.HELD_OUT_EVERY
    )
    learning = [scene for index, scene in enumerate(scenes) if index not in held]
    outcomes = training.adapt_banks(learning, [scenes[index] for index in held], session.progress)

    def change(old: Profile) -> Profile:
        better = {name: each for name, each in outcomes.items() if each.model}
        card = {
            name: f"adapted on {len(learning)} photos, {each.gain:+.2f} dB on {len(held)} held out"
            for name, each in better.items()
        }
        models: Any = {name: each.model for name, each in better.items()}
        return replace(old, models=old.models | models, card=old.card | card)

    values = {"photos": len(scenes), "held_out": [(truths + raws)[index].name for index in held]}
    values |= {"blur": training.typical_blur(learning)}
    for name, each in outcomes.items():
        kept = "the earlier" if name in session.known.models else "the generic"
        values[name] = {
            "generic_db": float(np.mean(each.generic)),
            "adapted_db": float(np.mean(each.adapted)),
            "gain_db": each.gain,
            "banks": "adapted"
            if each.model
            else f"kept {kept} banks: adapting did not beat the generic",
        }
    values = session.save("training", camera, change, values)
    if session.report:
        session.report.training(outcomes)
    return values
