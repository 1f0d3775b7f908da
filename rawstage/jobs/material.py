"""Reads the files of a burst, and registers them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rawstage.core.identity import camera_name, same_camera
from rawstage.core.picture import Picture
from rawstage.core.records import Noise
from rawstage.errors import FileError, InputError, naming
from rawstage.files.discovery import BARE_SUFFIXES, PICTURE_SUFFIXES, RAW_SUFFIXES, existing_files
from rawstage.files.read.pictures import read_picture
from rawstage.files.read.sources import read
from rawstage.isp.color.balance import Scale
from rawstage.isp.sensor.noise import FROM_PICTURE, noise_of
from rawstage.jobs.pictures import visible_color
from rawstage.jobs.preparation import open_plan, plan_with_masters
from rawstage.multiframe.burst import Burst, Shot, align_burst, picture_noise
from rawstage.options import MergeOptions, Paths
from rawstage.pipeline.order import steps_for
from rawstage.pipeline.plan import Plan
from rawstage.runtime.driver import Rendering

MAX_FRAMES = 64


@dataclass(frozen=True)
class Material:
    """A registered burst, of RAW frames or of pictures."""

    first: Plan | Picture
    burst: Burst
    noise: Noise
    blur: float
    level: float  # a typical value

    @property
    def deviation(self) -> float:
        """Of the noise, as a share of the range that the picture's contrast lives in."""
        raw = isinstance(self.first, Plan)
        variance = self.noise.a[1] * self.level + self.noise.b[1]
        return float(np.sqrt(variance / (4 * self.level + 0.01) if raw else variance))


def _same(path: Path, what: str, theirs: object, ours: object, first: Path) -> None:
    if theirs != ours:
        raise FileError(f"{path}: another {what}: {theirs}, where {first.name} has {ours}")


def dimensions(size: Sequence[int]) -> str:
    return f"{size[1]}×{size[0]}"


def _raw_material(files: list[Path], options: MergeOptions, tick: Callable[[], None]) -> Material:
    first = open_plan(files[0], options)
    frames, ours = [first], first.capture
    if ours.cfa is None:
        raise FileError(f"{files[0]}: not a Bayer mosaic; convert the frames, and merge the TIFFs")
    for path in files[1:]:
        with naming(path):
            theirs = read(path, *options.overrides)
        cameras = [each.metadata.camera for each in (theirs, ours)]
        if not same_camera(*cameras):
            _same(path, "camera", camera_name(cameras[0]), camera_name(cameras[1]), files[0])
        _same(path, "size", dimensions(theirs.size), dimensions(ours.size), files[0])
        _same(path, "pattern", theirs.pattern, ours.pattern, files[0])
        frames.append(plan_with_masters(theirs, options))
    shots = []
    for path, frame in zip(files, frames, strict=True):
        stages = steps_for(frame).levels
        shots.append(
            Shot(path, Rendering(frame.capture.pixels, stages, threads=options.threads), ours.cfa)
        )
    profile, level = (
        first.profile.profile,
        float(np.median(first.statistics.colors[..., 1]).clip(0)),
    )
    noise, origin = noise_of(ours, profile.noise)
    burst = align_burst(shots[0], shots[1:], noise, tick)
    noise = burst.checked(noise) if origin == FROM_PICTURE else noise
    blur = profile.sharpness.blur if profile.sharpness else 0.0
    blur = blur if options.blur is None else options.blur
    return Material(first, burst, noise, blur, level)


def picture_material(
    files: list[Path], options: MergeOptions, tick: Callable[[], None], first: Picture | None = None
) -> Material:
    shots: list[Shot] = []
    for path in files:
        with naming(path):
            picture = first if first and not shots else read_picture(path)
        first, color = first or picture, visible_color(picture)
        kinds = ["color" if each.color.shape[2] == 3 else "gray" for each in (picture, first)]
        _same(path, "size", dimensions(color.shape), dimensions(first.pixels.shape), files[0])
        _same(path, "kind of picture", kinds[0], kinds[1], files[0])
        stages = [Scale(np.array([1 / picture.white]))]
        shots.append(
            Shot(path, Rendering(color, stages, threads=options.threads, channels=color.shape[2]))
        )
    assert first is not None
    noise = picture_noise(first.color[:1024, :1024] / first.white)
    burst = align_burst(shots[0], shots[1:], noise, tick)
    return Material(first, burst, burst.checked(noise), options.blur or 0.0, 0.5)


def burst_files(paths: Paths, options: MergeOptions) -> tuple[list[Path], bool]:
    """The frames, and whether they are finished pictures. A RAW's own JPEG is not a frame."""
    files = existing_files(paths, RAW_SUFFIXES | PICTURE_SUFFIXES | BARE_SUFFIXES)
    finished = PICTURE_SUFFIXES - BARE_SUFFIXES if options.pattern else PICTURE_SUFFIXES
    raws = [each for each in files if each.suffix.lower() not in finished]
    stems = {each.with_suffix("") for each in raws}
    if strays := [each for each in files if raws and each.with_suffix("") not in stems]:
        raise FileError(f"{strays[0]}: a finished picture cannot be merged with RAW frames")
    if not 1 <= len(raws or files) <= MAX_FRAMES:
        raise InputError(f"a burst has 1 to {MAX_FRAMES} frames, not {len(raws or files)}")
    return raws or files, not raws


def material_of(
    files: list[Path], finished: bool, options: MergeOptions, tick: Callable[[], None]
) -> Material:
    if finished:
        return picture_material(files, options, tick)
    return _raw_material(files, options, tick)
