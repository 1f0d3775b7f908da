"""The stages that make one large picture from a registered burst."""

import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.capture import MAX_PIXELS
from rawstage.core.picture import Picture
from rawstage.core.regions import Region, Size
from rawstage.core.stage import Patch, Stage
from rawstage.errors import InputError
from rawstage.isp.color.balance import Scale
from rawstage.isp.geometry import Resize
from rawstage.jobs.material import Material, dimensions, picture_material
from rawstage.jobs.pictures import doubling, rendered, visible_color
from rawstage.jobs.prior import load_recognizer
from rawstage.multiframe.formation import Optics
from rawstage.multiframe.fusion import Fuse
from rawstage.multiframe.limits import warning
from rawstage.multiframe.recognition import NOTE
from rawstage.options import MergeOptions
from rawstage.pipeline.plan import Plan


class Counter(Stage):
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


def fusing(
    material: Material, options: MergeOptions, gains: Floats
) -> tuple[Size, list[Stage], list[str]]:
    """The result's size, the stage that makes it from an enlarged first frame, and notes."""
    burst, optics = material.burst, Optics(options.scale, material.blur)
    small = burst.exposures[0].motion.size
    size = (round(small[0] * options.scale), round(small[1] * options.scale))
    if size[0] * size[1] > 4 * MAX_PIXELS:
        raise InputError(
            f"{dimensions(size)} is past the limit of {4 * MAX_PIXELS // 10**6} megapixels"
        )
    raw, recognizer, notes = isinstance(material.first, Plan), None, list(burst.notes)
    if options.prior is None:
        notes += warning(optics, burst.shifts(), material.deviation)
    else:
        recognizer = load_recognizer(Path(options.prior), optics, len(burst.exposures), raw)
        recognizer.check_fits(small, options.scale)
        notes.append(NOTE)
    if len(burst.exposures) == 1 and recognizer is None:
        return size, [], notes
    return size, [Fuse(burst.exposures, optics, material.noise, gains, size, recognizer)], notes


def merged_picture(
    material: Material, options: MergeOptions, counter: Stage
) -> tuple[Floats, list[str]]:
    assert isinstance(material.first, Picture)
    color = visible_color(material.first)
    size, fuse, notes = fusing(material, options, np.ones(color.shape[2]))
    doubled = 2 if options.scale > 1 else 1
    stages = doubling(color) if doubled == 2 else [Scale(np.array([1 / material.first.white]))]
    stages += [Resize([doubled * side for side in color.shape], size), *fuse, counter]
    return rendered(color, stages, options.threads), notes


def enlarge_by_prior(
    path: Path, picture: Picture, options: MergeOptions
) -> tuple[Floats, list[str]]:
    counter = Counter(None, 1)
    return merged_picture(
        picture_material([path], options, counter.tick, picture), options, counter
    )
