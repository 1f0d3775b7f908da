"""The two kinds of burst, RAW frames and finished pictures: each is read, merged and written."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from rawstage.core.arrays import Pixels
from rawstage.core.capture import Capture
from rawstage.core.identity import camera_name, same_camera
from rawstage.core.picture import Picture
from rawstage.core.stage import Stage
from rawstage.errors import FileError, InputError, naming
from rawstage.files.discovery import BARE_SUFFIXES, PICTURE_SUFFIXES, RAW_SUFFIXES, existing_files
from rawstage.files.metadata.stamp import Stamp
from rawstage.files.read.pictures import read_picture
from rawstage.files.read.sources import read
from rawstage.isp.color.balance import Scale
from rawstage.isp.geometry import Resize
from rawstage.isp.sensor.noise import FROM_PICTURE, noise_of
from rawstage.jobs.material import Counter, Material, dimensions
from rawstage.jobs.output import write_output
from rawstage.jobs.pictures import doubling, rendered, visible_color, write_enlarged
from rawstage.jobs.preparation import open_plan, plan_with_masters
from rawstage.jobs.prior import declared
from rawstage.multiframe.burst import Shot, align_burst, picture_noise
from rawstage.options import MergeOptions, Paths
from rawstage.pipeline.order import render, steps_for
from rawstage.runtime.driver import Rendering

MAX_FRAMES = 64
CLEAN = 0.005  # with less noise than this, denoising gains nothing
FORMATS: dict[str, Literal["tiff", "dng", "jpeg"]] = {
    ".tif": "tiff",
    ".tiff": "tiff",
    ".dng": "dng",
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
}
PICTURE_OPTIONS = frozenset(
    "scale prior blur threads overwrite no_location progress format".split()
)


def _unlike(path: Path, what: str, theirs: object, first: Path, ours: object) -> FileError:
    return FileError(f"{path}: another {what}: {theirs}, where {first.name} has {ours}")


class RawFrames:
    """Merged as linear camera RGB, and then developed as the first frame would be."""

    @staticmethod
    def options_for(options: MergeOptions, suffix: str) -> MergeOptions:
        if suffix not in FORMATS:
            raise InputError("name the output .tif, .jpg or .dng")
        return replace(options, format=FORMATS[suffix])

    def __init__(self, files: list[Path], options: MergeOptions, counter: Counter) -> None:
        self.options = options
        self.counter = counter
        self.plan = open_plan(files[0], options)
        capture = self.plan.capture
        if capture.cfa is None:
            raise FileError(
                f"{files[0]}: not a Bayer mosaic; convert the frames, and merge the TIFFs"
            )
        others = [self._read(path, files[0]) for path in files[1:]]
        plans = [self.plan, *(plan_with_masters(each, options) for each in others)]
        shots = []
        for path, plan in zip(files, plans, strict=True):
            values = Rendering(plan.capture.pixels, steps_for(plan).levels, threads=options.threads)
            shots.append(Shot(path, values, capture.cfa))

        profile = self.plan.profile.profile
        noise, origin = noise_of(capture, profile.noise)
        burst = align_burst(shots, noise, counter.tick)
        if origin == FROM_PICTURE:
            noise = burst.checked(noise)
        blur = options.blur
        if blur is None:
            blur = profile.sharpness.blur if profile.sharpness else 0.0
        level = float(np.median(self.plan.statistics.colors[..., 1]).clip(0))
        deviation = np.sqrt((noise.a[1] * level + noise.b[1]) / (4 * level + 0.01))
        self.material = Material(burst, noise, blur, float(deviation), linear=True)

    def _read(self, path: Path, first: Path) -> Capture:
        with naming(path):
            theirs = read(path, *self.options.overrides)
        ours = self.plan.capture
        if not same_camera(theirs.metadata.camera, ours.metadata.camera):
            names = [camera_name(each.metadata.camera) for each in (theirs, ours)]
            raise _unlike(path, "camera", names[0], first, names[1])
        if theirs.size != ours.size:
            raise _unlike(path, "size", dimensions(theirs.size), first, dimensions(ours.size))
        if theirs.cfa != ours.cfa:
            raise _unlike(path, "pattern", theirs.pattern, first, ours.pattern)
        return theirs

    def write(self, target: Path) -> list[str]:
        options = self.options
        material = self.material
        size = material.result_size(options.scale)
        fuse, notes = material.fusing(options, self.plan.model_gains)
        # The burst corrects a guess from the first frame. That guess is best without its noise.
        noisy = len(material.burst.exposures) > 1 and material.deviation > CLEAN
        denoise = options.denoise or float(noisy)
        upscale: Literal[1, 2] = 2 if options.scale > 1 else 1
        guess = replace(
            self.plan,
            options=replace(options, denoise=denoise, upscale=upscale),
            noise=material.noise if denoise else None,
            scale=upscale,
        )
        guessing = steps_for(guess)
        capture = self.plan.capture
        if options.prior is not None:
            metadata = replace(capture.metadata, tags=declared(capture.metadata.tags))
            capture = replace(capture, metadata=metadata)
        notes = [*self.plan.notes, *notes]
        plan = replace(self.plan, capture=capture, scale=options.scale, notes=tuple(notes))
        resize = Resize(guess.enlarged(capture.size), size)
        steps = steps_for(plan)._replace(
            demosaic=guessing.demosaic, upscale=[*guessing.upscale, resize, *fuse, self.counter]
        )
        rendering = render(plan, steps)
        write_output(plan, options, target, Stamp("burst", ""), options.overwrite, rendering)
        return list(dict.fromkeys(notes))


class PictureFrames:
    """Merged on their own encoded values, and written at their own depth."""

    @staticmethod
    def options_for(options: MergeOptions, suffix: str) -> MergeOptions:
        if suffix not in {*FORMATS, ".png"} - {".dng"}:
            raise InputError("name the output .tif, .jpg or .png")
        defaults = vars(MergeOptions())
        for name, value in sorted(vars(options).items()):
            if name not in PICTURE_OPTIONS and value != defaults[name]:
                raise InputError(f"{name} is for RAW frames, not finished pictures")
        return options

    def __init__(
        self,
        files: list[Path],
        options: MergeOptions,
        counter: Counter,
        first: Picture | None = None,
    ) -> None:
        """`first` is the first file's picture, if that has been read already."""
        self.options = options
        self.counter = counter
        with naming(files[0]):
            self.first = first or read_picture(files[0])
        pictures = [self.first, *(self._read(path, files[0]) for path in files[1:])]
        shots = []
        for path, picture in zip(files, pictures, strict=True):
            color = visible_color(picture)
            stages = [Scale(np.array([1 / picture.white]))]
            values = Rendering(color, stages, threads=options.threads, channels=color.shape[2])
            shots.append(Shot(path, values))

        noise = picture_noise(self.first.color[:1024, :1024] / self.first.white)
        burst = align_burst(shots, noise, counter.tick)
        noise = burst.checked(noise)
        deviation = float(np.sqrt(noise.b[1]))
        self.material = Material(burst, noise, options.blur or 0.0, deviation, linear=False)

    def _read(self, path: Path, first: Path) -> Picture:
        with naming(path):
            picture = read_picture(path)
        theirs = picture.color.shape
        ours = self.first.color.shape
        if theirs[:2] != ours[:2]:
            raise _unlike(path, "size", dimensions(theirs), first, dimensions(ours))
        if theirs[2] != ours[2]:
            kinds = {1: "gray", 3: "color"}
            raise _unlike(path, "kind of picture", kinds[theirs[2]], first, kinds[ours[2]])
        return picture

    def merged(self) -> tuple[Pixels, list[str]]:
        """The result's color, in the type of the first frame's, and notes."""
        color = visible_color(self.first)
        size = self.material.result_size(self.options.scale)
        fuse, notes = self.material.fusing(self.options, np.ones(color.shape[2]))
        stages: list[Stage] = [Scale(np.array([1 / self.first.white]))]
        if self.options.scale > 1:
            stages = [*doubling(color), Resize([2 * side for side in color.shape], size)]
        return rendered(color, [*stages, *fuse, self.counter], self.options.threads), notes

    def write(self, target: Path) -> list[str]:
        color, notes = self.merged()
        stamp = Stamp("burst", "", "; ".join(notes))
        write_enlarged(self.first, color, target, stamp, self.options.overwrite, self.options)
        return notes


def find_burst(
    paths: Paths, options: MergeOptions
) -> tuple[type[RawFrames | PictureFrames], list[Path]]:
    """The kind of the frames, and their files. A RAW's own JPEG is not a frame."""
    files = existing_files(paths, RAW_SUFFIXES | PICTURE_SUFFIXES | BARE_SUFFIXES)
    finished = PICTURE_SUFFIXES - BARE_SUFFIXES if options.pattern else PICTURE_SUFFIXES
    raws = [each for each in files if each.suffix.lower() not in finished]
    frames = raws or files
    stems = {each.with_suffix("") for each in frames}
    for each in files:
        if each.with_suffix("") not in stems:
            raise FileError(f"{each}: a finished picture cannot be merged with RAW frames")
    if not 1 <= len(frames) <= MAX_FRAMES:
        raise InputError(f"a burst has 1 to {MAX_FRAMES} frames, not {len(frames)}")
    return RawFrames if raws else PictureFrames, frames


def enlarge_by_prior(
    path: Path, picture: Picture, options: MergeOptions
) -> tuple[Pixels, list[str]]:
    return PictureFrames([path], options, Counter(), picture).merged()
