"""`merge`: one picture from the files of a burst."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rawstage import pipeline
from rawstage.calibration.frames import camera_name
from rawstage.capture import MAX_PIXELS
from rawstage.color.balance import Scale
from rawstage.driver import Rendering
from rawstage.enlarging import doubling, rendered, visible_color, write_enlarged
from rawstage.errors import FileError, InputError, naming
from rawstage.files.discovery import BARE_SUFFIXES, PICTURE_SUFFIXES, RAW_SUFFIXES, existing_files
from rawstage.files.pictures import Picture, read_picture
from rawstage.files.reading import read
from rawstage.files.stamp import Stamp
from rawstage.frame import Frame
from rawstage.geometry import Resize
from rawstage.multiframe.burst import Burst, Shot, align_burst, picture_noise
from rawstage.multiframe.formation import Optics
from rawstage.multiframe.fusion import Fuse
from rawstage.multiframe.limits import warning
from rawstage.multiframe.recognition import NOTE, declared, load_recognizer
from rawstage.options import MergeOptions, PathName, Paths, build, sources_output_and
from rawstage.output import write_output
from rawstage.preparation import frame_for, open_frame, overrides
from rawstage.profile.library import camera_key
from rawstage.profile.records import Noise
from rawstage.regions import Image, Patch, Region, Size, Stage
from rawstage.sensor.noise import FROM_PICTURE, noise_of
from rawstage.targets import check_free

MAX_FRAMES = 64
CLEAN = 0.005  # with less noise than this, denoising gains nothing
FORMATS: dict[str, Any] = {
    ".tif": "tiff",
    ".tiff": "tiff",
    ".dng": "dng",
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
}
FOR_PICTURES = {
    "scale",
    "prior",
    "blur",
    "threads",
    "overwrite",
    "no_location",
    "progress",
    "format",
}


@dataclass(frozen=True)
class Material:
    """A registered burst, of RAW frames or of pictures."""

    first: Frame | Picture
    burst: Burst
    noise: Noise
    blur: float
    level: float  # a typical value

    @property
    def deviation(self) -> float:
        """Of the noise, as a share of the range that the picture's contrast lives in."""
        raw = isinstance(self.first, Frame)
        variance = self.noise.a[1] * self.level + self.noise.b[1]
        return float(np.sqrt(variance / (4 * self.level + 0.01) if raw else variance))


class _Counter(Stage):
    """Reports progress: registering is the first quarter, and the blocks are the rest."""

    def __init__(self, progress: Callable[[int, int], None] | None, frames: int) -> None:
        self.progress, self.frames, self.pixels = progress, frames, 1
        self.done, self.lock = 0.0, threading.Lock()

    def tick(self, share: float | None = None) -> None:
        with self.lock:
            self.done += 0.25 / max(self.frames - 1, 1) if share is None else share
            if self.progress:
                self.progress(min(round(100 * self.done), 100), 100)

    def size(self, size: Size) -> Size:
        self.pixels = size[0] * size[1]
        return size

    def apply(self, patch: Patch, region: Region) -> Patch:
        self.tick((0.75 if self.frames > 1 else 1) * region.size[0] * region.size[1] / self.pixels)
        return patch


def _same(path: Path, what: str, theirs: object, ours: object, first: Path) -> None:
    if theirs != ours:
        raise FileError(f"{path}: another {what}: {theirs}, where {first.name} has {ours}")


def _dimensions(size: Sequence[int]) -> str:
    return f"{size[1]}×{size[0]}"


def _raw_material(files: list[Path], options: MergeOptions, tick: Callable[[], None]) -> Material:
    first = open_frame(files[0], options)
    frames, ours = [first], first.capture
    if ours.pattern is None:
        raise FileError(f"{files[0]}: not a Bayer mosaic; convert the frames, and merge the TIFFs")
    for path in files[1:]:
        with naming(path):
            theirs = read(path, *overrides(options))
        cameras = [each.metadata.camera for each in (theirs, ours)]
        if len({(camera_key(each), each.serial) for each in cameras}) > 1:
            _same(path, "camera", camera_name(cameras[0]), camera_name(cameras[1]), files[0])
        _same(path, "size", _dimensions(theirs.size), _dimensions(ours.size), files[0])
        _same(path, "pattern", theirs.pattern, ours.pattern, files[0])
        frames.append(frame_for(theirs, options))
    shots = []
    for path, frame in zip(files, frames, strict=True):
        stages = [*frame.leveling, *pipeline.mending(frame)]
        shots.append(
            Shot(
                path, Rendering(frame.capture.pixels, stages, threads=options.threads), ours.pattern
            )
        )
    profile, level = first.chosen.profile, float(np.median(first.survey.colors[..., 1]).clip(0))
    noise, origin = noise_of(ours, profile.noise)
    burst = align_burst(shots[0], shots[1:], noise, tick)
    noise = burst.checked(noise) if origin == FROM_PICTURE else noise
    blur = profile.sharpness.blur if profile.sharpness else 0.0
    blur = blur if options.blur is None else options.blur
    return Material(first, burst, noise, blur, level)


def _picture_material(
    files: list[Path], options: MergeOptions, tick: Callable[[], None], first: Picture | None = None
) -> Material:
    shots: list[Shot] = []
    for path in files:
        with naming(path):
            picture = first if first and not shots else read_picture(path)
        first, color = first or picture, visible_color(picture)
        kinds = ["color" if each.color.shape[2] == 3 else "gray" for each in (picture, first)]
        _same(path, "size", _dimensions(color.shape), _dimensions(first.pixels.shape), files[0])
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
        return _picture_material(files, options, tick)
    return _raw_material(files, options, tick)


def _fusing(
    material: Material, options: MergeOptions, gains: Image
) -> tuple[Size, list[Stage], list[str]]:
    """The result's size, the stage that makes it from an enlarged first frame, and notes."""
    burst, optics = material.burst, Optics(options.scale, material.blur)
    small = burst.exposures[0].motion.size
    size = (round(small[0] * options.scale), round(small[1] * options.scale))
    if size[0] * size[1] > 4 * MAX_PIXELS:
        raise InputError(
            f"{_dimensions(size)} is past the limit of {4 * MAX_PIXELS // 10**6} megapixels"
        )
    raw, recognizer, notes = isinstance(material.first, Frame), None, list(burst.notes)
    if options.prior is None:
        notes += warning(optics, burst.shifts(), material.deviation)
    else:
        recognizer = load_recognizer(Path(options.prior), optics, len(burst.exposures), raw)
        recognizer.check_fits(small, options.scale)
        notes.append(NOTE)
    if len(burst.exposures) == 1 and recognizer is None:
        return size, [], notes
    return size, [Fuse(burst.exposures, optics, material.noise, gains, size, recognizer)], notes


def _merged_picture(
    material: Material, options: MergeOptions, counter: Stage
) -> tuple[Image, list[str]]:
    assert isinstance(material.first, Picture)
    color = visible_color(material.first)
    size, fusing, notes = _fusing(material, options, np.ones(color.shape[2]))
    doubled = 2 if options.scale > 1 else 1
    stages = doubling(color) if doubled == 2 else [Scale(np.array([1 / material.first.white]))]
    stages += [Resize([doubled * side for side in color.shape], size), *fusing, counter]
    return rendered(color, stages, options.threads), notes


def enlarge_by_prior(
    path: Path, picture: Picture, options: MergeOptions
) -> tuple[Image, list[str]]:
    counter = _Counter(None, 1)
    return _merged_picture(
        _picture_material([path], options, counter.tick, picture), options, counter
    )


def _write_raw(
    material: Material, options: MergeOptions, target: Path, counter: Stage
) -> list[str]:
    frame = material.first
    assert isinstance(frame, Frame)
    size, fusing, notes = _fusing(material, options, frame.inner_gains)
    # The burst corrects a guess from the first frame. That guess is best without its noise.
    denoise = options.denoise or float(
        len(material.burst.exposures) > 1 and material.deviation > CLEAN
    )
    guess = frame_for(
        frame.capture, replace(options, denoise=denoise, upscale=2 if options.scale > 1 else 1)
    )
    guess.noise = material.noise
    stages = [*pipeline.demosaicing(guess), *pipeline.enlarging(guess)]
    stages += [Resize(guess.enlarged(frame.capture.size), size), *fusing, counter]
    frame.scale = options.scale
    frame.notes += notes
    if options.prior is not None:
        shot = frame.capture.metadata
        frame.capture = replace(frame.capture, metadata=replace(shot, tags=declared(shot.tags)))
    write_output(
        frame,
        options,
        target,
        Stamp("burst", ""),
        options.overwrite,
        pipeline.develop(frame, stages),
    )
    return list(dict.fromkeys(frame.notes))


@sources_output_and(MergeOptions)
def merge(paths: Paths, out: PathName, **options: Any) -> dict[str, Any]:
    """Reconstruct the file `out` from a burst, in the first frame's geometry.

    The keywords are the fields of `MergeOptions`. The result names any frames that were left out.
    """
    target, settings = Path(out), build(MergeOptions, options)
    files, finished = burst_files(paths, settings)
    suffix = target.suffix.lower()
    if suffix not in ({*FORMATS, ".png"} - {".dng"} if finished else FORMATS):
        raise InputError(f"name the output .tif, .jpg or {'.png' if finished else '.dng'}")
    if settings.upscale != 1 or settings.format not in ("tiff", FORMATS.get(suffix)):
        raise InputError("merge takes its size from scale, and its format from the output's name")
    defaults = vars(MergeOptions())
    changed = {name for name, value in vars(settings).items() if value != defaults[name]}
    if finished and (unfit := sorted(changed - FOR_PICTURES)):
        raise InputError(f"{unfit[0]} is for RAW frames, not finished pictures")
    settings = settings if finished else replace(settings, format=FORMATS[suffix])
    check_free(target, files, settings.overwrite)
    counter = _Counter(settings.progress, len(files))
    material = material_of(files, finished, settings, counter.tick)
    if isinstance(material.first, Picture):
        color, notes = _merged_picture(material, settings, counter)
        write_enlarged(
            material.first,
            color,
            target,
            Stamp("burst", "", "; ".join(notes)),
            settings.overwrite,
            settings,
        )
    else:
        notes = _write_raw(material, settings, target, counter)
    return {
        "output": str(target),
        "frames": len(files),
        "used": len(material.burst.exposures),
        "notes": notes,
    }
