"""A burst of finished pictures: read, merged and written."""

from pathlib import Path

import numpy as np

from rawstage.core.arrays import Pixels
from rawstage.core.cfa import GREEN
from rawstage.core.picture import Picture
from rawstage.core.regions import Region
from rawstage.core.stage import CLIPPED, Patch, Stage
from rawstage.errors import InputError
from rawstage.files.metadata.stamp import BURST, Stamp, stamped_notes
from rawstage.files.read.bare import checked_pixels
from rawstage.files.read.frames import Frame
from rawstage.files.read.pictures import read_picture
from rawstage.isp.color.balance import Scale
from rawstage.isp.geometry import Resize
from rawstage.isp.sensor.saturation import nearly_clipped
from rawstage.jobs.merging.material import OUTPUT_SUFFIXES, Counter, Material, aligned, most_fused
from rawstage.jobs.merging.reading import Reader, dimensions, unlike
from rawstage.jobs.pictures import doubling, rendered, visible_color, write_enlarged
from rawstage.multiframe.burst import Shot, picture_noise
from rawstage.multiframe.comparison import SAME_EXPOSURE
from rawstage.options import MergeOptions
from rawstage.runtime.driver import Rendering

PICTURE_CLIPS = 0.98  # of white; higher than a sensor's limit, since these are codes on a curve
PICTURE_OPTIONS = frozenset(
    """scale prior blur threads overwrite no_location no_personal_data progress format
    jpeg_quality""".split()
)


class _MarkWhite(Stage):
    """Gives a picture's codes, from 0 to 1, a clip mask."""

    def apply(self, patch: Patch, region: Region) -> Patch:
        white = nearly_clipped(patch.values.max(0, keepdims=True), 1, limit=PICTURE_CLIPS)
        return Patch(region, patch.values, (white * np.uint8(CLIPPED)).repeat(3, 0))


def _picture_of(frame: Frame) -> Picture:
    if not isinstance(frame.held, np.ndarray):
        return read_picture(frame.path)
    pixels = checked_pixels(frame.held)
    if pixels.dtype.kind != "f" and pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"a picture must hold uint8, uint16 or floats, not {pixels.dtype}")
    return Picture(pixels.astype(np.float32) if pixels.dtype.kind == "f" else pixels)


def _level(picture: Picture) -> float:
    return float(np.abs(picture.color[::4, ::4]).mean()) / picture.white


class PictureFrames:
    """Merged on their own encoded values, and written at their own depth."""

    @staticmethod
    def check(options: MergeOptions, suffix: str) -> None:
        if suffix not in (*OUTPUT_SUFFIXES, ".png"):
            raise InputError("name the output .tif, .jpg or .png")
        defaults = vars(MergeOptions())
        for name, value in sorted(vars(options).items()):
            if name not in PICTURE_OPTIONS and value != defaults[name]:
                raise InputError(f"{name} is for RAW frames, not finished pictures")

    def __init__(
        self, frames: list[Frame], options: MergeOptions, first: Picture | None = None
    ) -> None:
        """`first` is the picture of a lone file that has been read already."""
        self.options = options
        self.counter = Counter(options.progress, len(frames))
        self.frames = frames
        self.pictures = Reader(frames, lambda each: first or _picture_of(each), most_fused(options))
        self.start = self.pictures.first()
        self.first = self.pictures(self.start)
        readable = filter(self.pictures.can_read, range(len(frames)))
        self.levels = {index: _level(self._picture(index)) for index in readable}
        self.is_bracket = max(self.levels.values()) > SAME_EXPOSURE * min(self.levels.values())
        self.noise = picture_noise(self.first.color, self.first.white)
        burst = aligned(self.pictures, self._shot, self.counter.tick, noise_guessed=True)
        deviation = burst.exposures[0].noise.b[GREEN] ** 0.5
        names = [frame.name for frame in frames]
        blur = options.blur or 0.0
        self.material = Material(burst, self._shot, names, blur, deviation, linear=False)

    def _shot(self, index: int) -> Shot:
        picture = self._picture(index)
        color = visible_color(picture)
        stages: list[Stage] = [Scale(np.array([1 / picture.white]))]
        # Outside a bracket, white is more likely paper than clipping.
        if self.is_bracket and color.dtype.kind == "u":
            stages.append(_MarkWhite())
        samples = Rendering(color, stages, threads=self.options.threads, channels=color.shape[2])
        return Shot(samples, self.noise, self.levels[index])

    def _picture(self, index: int) -> Picture:
        frame, first = self.frames[index], self.frames[self.start]
        picture = self.pictures(index)
        theirs = picture.color.shape
        ours = self.first.color.shape
        if theirs[:2] != ours[:2]:
            raise unlike(frame, "size", dimensions(theirs), first, dimensions(ours))
        if theirs[2] != ours[2]:
            kinds = {1: "gray", 3: "color"}
            raise unlike(frame, "kind of picture", kinds[theirs[2]], first, kinds[ours[2]])
        return picture

    def merged(self) -> tuple[Pixels, list[str]]:
        """The result's color, in the type of the first frame's, and notes."""
        options = self.options
        size = self.material.result_size(options.scale)
        gains = np.ones(self.first.color.shape[2])
        stack, fuse, notes = self.material.stacked(options, gains, self.counter.tick)
        source: Pixels = stack.pixels
        rows, columns, _ = source.shape
        dtype = self.first.pixels.dtype
        stages: list[Stage] = []
        if options.scale > 1:
            if dtype.kind == "u":  # which tells `doubling` that these are codes, not light
                source = rendered(source, [], options.threads, np.dtype(np.uint16))
            stages = [*doubling(source), Resize((2 * rows, 2 * columns), size)]
        return rendered(source, [*stages, *fuse, self.counter], options.threads, dtype), notes

    def write(self, target: Path) -> list[str]:
        color, notes = self.merged()
        notes = [*self.first.notes, *notes]
        stamp = Stamp(BURST, "", stamped_notes(notes))
        write_enlarged(self.first, color, target, stamp, self.options.overwrite, self.options)
        return notes


def enlarge_by_prior(
    path: Path, picture: Picture, options: MergeOptions
) -> tuple[Pixels, list[str]]:
    return PictureFrames([Frame(path)], options, picture).merged()
