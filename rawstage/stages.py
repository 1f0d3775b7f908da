"""The stages one at a time, on whole arrays. Chained in order, they equal `develop`.

Pictures are float32 [rows, columns, 3] in linear light, and nothing is clipped before `tone`.
"""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from rawstage.core.arrays import Floats, Gains, Matrix, Pixels
from rawstage.core.capture import Capture
from rawstage.core.keywords import with_options
from rawstage.core.orientation import orient_region
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import Patch, Stage
from rawstage.errors import InputError
from rawstage.files.read.raw import Source
from rawstage.isp.color.balance import Scale
from rawstage.isp.color.matrix import Transform
from rawstage.isp.look.looks import FIXED_LOOKS
from rawstage.isp.sensor.levels import CLIP_REACH
from rawstage.jobs.arrays import checked_array, checked_gains, run_on, run_on_rgb
from rawstage.jobs.demosaic import demosaic, upscale
from rawstage.jobs.preparation import open_plan
from rawstage.options import ColorSpace, Options, Purpose
from rawstage.parsing import as_array, checked, one_of
from rawstage.pipeline import tone_stages
from rawstage.pipeline.framing import asked_region, framed_size
from rawstage.pipeline.order import DTYPES, steps_for
from rawstage.pipeline.plan import Plan
from rawstage.runtime.driver import Rendering
from rawstage.settings import build

__all__ = ["Stages", "color_matrix", "demosaic", "stages_for", "tone", "upscale", "white_balance"]


class _Margin(Stage):
    """The clip mask, and so the greens' balance, is right only this far inside a block."""

    halo = CLIP_REACH

    def apply(self, patch: Patch, region: Region) -> Patch:
        return patch.within(region)


class _AsLeveled(Stage):
    """Gives each block the capture's clip mask and gain maps, which no caller's array holds."""

    def __init__(self, leveled: Rendering, factor: int = 1) -> None:
        self.leveled = leveled
        self.factor = factor

    def apply(self, patch: Patch, region: Region) -> Patch:
        factor = self.factor
        outer = Region(*(edge // factor for edge in region)).grown(1)
        outer = outer.overlap(whole(self.leveled.shape))
        inside = region.inside(Region(*(edge * factor for edge in outer)))
        return self.leveled.region(outer).successor(
            region, patch.values, lambda each: each.repeat(factor, 1).repeat(factor, 2)[inside]
        )


class Stages:
    """The stages of one capture, set up as `develop` would with the same options."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan = replace(plan, halved=False)  # callers get each stage at full size
        self._steps = steps_for(plan)
        self._threads = plan.options.threads
        self._leveled = Rendering(
            plan.capture.pixels,
            [*self._steps.levels, _Margin()],
            threads=self._threads,
            channels=1 if self.pattern else 3,
        )

    @property
    def pattern(self) -> str | None:
        """The color filter array's letters; None if the capture is no mosaic."""
        return self._plan.capture.pattern

    @property
    def gains(self) -> Gains:
        """The white balance, with the least gain at 1."""
        return self._plan.coloring.gains

    @property
    def to_srgb(self) -> Matrix:
        """From balanced camera RGB to linear sRGB."""
        return self._plan.coloring.to_srgb

    def levels(self) -> Floats:
        """The corrected mosaic, black at 0 and white at 1; RGB if the capture is no mosaic."""
        return self._leveled.array().reshape(self._plan.capture.pixels.shape)

    def demosaic(self, mosaic: ArrayLike) -> Floats:
        """Camera RGB from what `levels` gives. With denoising, if the options ask for it."""
        array = checked_array(mosaic, () if self.pattern else (3,), 2)
        size = self._plan.capture.size
        if array.shape[:2] != size:  # a crop does not say where in the pattern it starts
            raise InputError(
                f"this stage needs the frame's own size, {size}, not {array.shape[:2]}; "
                "rawstage.demosaic takes a crop, with the pattern at its corner"
            )
        return run_on(array, [_AsLeveled(self._leveled), *self._steps.demosaic], self._threads)

    def upscale(self, rgb: ArrayLike) -> Floats:
        """Deblurred and enlarged, as the options ask. If they ask for neither, a copy."""
        stages = list(self._steps.restore)
        if stages and np.shape(rgb)[:2] == self._plan.capture.size:
            stages.insert(0, _AsLeveled(self._leveled))
        return run_on_rgb(rgb, stages, self._threads)

    def white_balance(self, rgb: ArrayLike) -> Floats:
        """Times `gains`."""
        return white_balance(rgb, self.gains)

    def highlights(self, rgb: ArrayLike) -> Floats:
        """Balanced camera RGB, with clipping rebuilt, and `shadows` and `highlights` applied."""
        leveled = _AsLeveled(self._leveled, self._plan.options.upscale)
        stages = [leveled, *self._steps.highlights, *self._steps.relight]
        return run_on(self._full_size(rgb), stages, self._threads)

    def geometry(self, rgb: ArrayLike) -> Floats:
        """Lens distortion, pixel aspect, crop, size and orientation."""
        return run_on(
            self._full_size(rgb), self._steps.geometry, self._threads, flip=self._plan.flip
        )

    def color(self, rgb: ArrayLike) -> Floats:
        """The color matrix and exposure: linear light in the output's color space."""
        return run_on_rgb(rgb, self._steps.color, self._threads)

    def tone(self, rgb: ArrayLike) -> Pixels:
        """Sharpening, the look and the encoding, in the type of `depth`; then any `region`."""
        plan = self._plan
        window = None
        if plan.options.region:
            size = framed_size(plan)
            rgb = self._full_size(rgb, orient_region(whole(size), size, plan.flip).size)
            window = asked_region(plan, plan.flip)
        dtype = DTYPES[plan.options.output_depth]
        return run_on_rgb(rgb, self._steps.tone, self._threads, dtype=dtype, window=window)

    def _full_size(self, rgb: ArrayLike, size: Size | None = None) -> Pixels:
        array = checked_array(rgb, (3,))
        size = size or self._plan.working_size
        if array.shape[:2] != size:
            raise InputError(
                f"this stage needs the frame's own size, {size}, not {array.shape[:2]}"
            )
        return array


@with_options(Options)
def stages_for(source: Source | Capture, **options: Any) -> Stages:
    """Read a source as `develop` does, and give its stages to call one by one.

    Args:
        source: As for `develop`.

    Example:
        >>> stages = rawstage.stages_for("photo.dng")
        >>> stages.demosaic(stages.levels() - 0.002).dtype
        dtype('float32')
    """
    settings = build(Options, options)
    if settings.purpose is Purpose.MEASUREMENT:
        raise InputError("measure leaves stages out; call levels and demosaic alone instead")
    return Stages(open_plan(source, settings))


def white_balance(rgb: ArrayLike, gains: ArrayLike) -> Floats:
    """Linear [rows, columns, 3], with each channel times its gain.

    Example:
        >>> rawstage.stages.white_balance([[[0.25, 0.5, 0.125]]], (2, 1, 4)).tolist()
        [[[0.5, 0.5, 0.5]]]
    """
    return run_on_rgb(rgb, [Scale(checked_gains(gains))])


def color_matrix(rgb: ArrayLike, matrix: ArrayLike) -> Floats:
    """Linear [rows, columns, 3], with each pixel times a 3×3 matrix whose rows are the outputs.

    Example:
        >>> rawstage.stages.color_matrix([[[1, 0, 0]]], np.eye(3)[::-1]).tolist()
        [[[0.0, 0.0, 1.0]]]
    """
    if np.shape(matrix) != (3, 3):
        raise InputError(f"expected a 3×3 matrix, not the shape {np.shape(matrix)}")
    return run_on_rgb(rgb, [Transform(as_array(matrix))])


def tone(
    rgb: ArrayLike,
    color_space: ColorSpace = "srgb",
    depth: Literal[8, 16, 32] = 16,
    look: Literal["standard", "neutral"] = "standard",
) -> Pixels:
    """Linear [rows, columns, 3] in `color_space`, with sensor white at 1, as a finished picture.

    Example:
        >>> rawstage.stages.tone(np.ones((1, 1, 3)), depth=8, look="neutral").tolist()
        [[[255, 255, 255]]]
    """
    options = Options(color_space=color_space, depth=depth)
    chosen = FIXED_LOOKS[checked("look", look, one_of(*FIXED_LOOKS))]
    return run_on_rgb(
        rgb, tone_stages.tone(options, chosen, chosen.reach), dtype=DTYPES[options.output_depth]
    )
