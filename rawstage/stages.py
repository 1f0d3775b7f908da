"""The stages one at a time, on whole arrays. Chained in this order, they equal `develop`.

Pictures are float32 [rows, columns, 3] in linear light, and nothing is clipped before `tone`.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from rawstage.core.arrays import Floats
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.errors import InputError
from rawstage.isp.color.balance import Scale
from rawstage.isp.color.matrix import Transform
from rawstage.isp.sensor.levels import CLIP_REACH
from rawstage.jobs.arrays import RequireFinite, checked_array, checked_gains, run_on_rgb
from rawstage.jobs.preparation import open_plan
from rawstage.options import (
    ColorSpace,
    Options,
    build,
    source_and,
)
from rawstage.pipeline import finish
from rawstage.pipeline.order import DTYPES, steps_for
from rawstage.pipeline.plan import Plan
from rawstage.runtime.driver import Rendering


class _Beside(Stage):
    """Gives each block the notes on clipping that the capture has for it."""

    def __init__(self, plan: Plan, enlarged: int) -> None:
        stages = [*plan.corrections.leveling, *plan.corrections.repairing()]
        self.leveling, self.enlarged = Rendering(plan.capture.pixels, stages), enlarged

    def apply(self, patch: Patch, region: Region) -> Patch:
        n, bounds = self.enlarged, Region(0, 0, *self.leveling.shape[:2])
        outer = Region(*(edge // n for edge in region)).grown(CLIP_REACH + 1).overlap(bounds)
        clip_mask = self.leveling.region(outer).clip_mask
        if clip_mask is not None:
            enlarged = Region(*(edge * n for edge in outer))
            clip_mask = clip_mask.repeat(n, 1).repeat(n, 2)[region.inside(enlarged)].copy()
        return Patch(region, patch.values, clip_mask)


class Stages:
    """The stages of one capture, set up as `develop` would with the same options."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._steps = steps_for(plan)
        self._threads = plan.options.threads

    @property
    def pattern(self) -> str | None:
        return self._plan.capture.pattern

    @property
    def gains(self) -> Floats:
        """The white balance, with the least gain at 1."""
        return self._plan.coloring.gains

    @property
    def to_srgb(self) -> Floats:
        """From balanced camera RGB to linear sRGB."""
        return self._plan.coloring.to_srgb

    def levels(self) -> Floats:
        """The corrected mosaic, black at 0 and white at 1; RGB for a sensor that is not Bayer."""
        channels = 1 if self.pattern else 3
        result = Rendering(
            self._plan.capture.pixels, self._steps.levels, threads=self._threads, channels=channels
        ).array()
        return result[..., 0] if self.pattern else result

    def demosaic(self, mosaic: ArrayLike) -> Floats:
        """With denoising, if the options ask for it."""
        array = checked_array(mosaic, () if self.pattern else (3,), 2)
        stages = [RequireFinite(), *self._steps.demosaic]
        return Rendering(array, stages, threads=self._threads).array()

    def upscale(self, rgb: ArrayLike) -> Floats:
        """Unless the options have `upscale=2`, a copy."""
        return run_on_rgb(rgb, self._steps.upscale, self._threads)

    def white_balance(self, rgb: ArrayLike) -> Floats:
        return white_balance(rgb, self.gains)

    def highlights(self, rgb: ArrayLike) -> Floats:
        stages = [
            _Beside(self._plan, self._plan.options.upscale),
            *self._steps.highlights,
        ]
        return run_on_rgb(self._fitting(rgb), stages, self._threads)

    def geometry(self, rgb: ArrayLike) -> Floats:
        """Lens distortion, pixel aspect, crop and orientation."""
        stages, flip = self._steps.geometry, self._plan.flip
        return run_on_rgb(self._fitting(rgb), stages, self._threads, flip=flip)

    def color(self, rgb: ArrayLike) -> Floats:
        """The color matrix and exposure: linear light in the output's color space."""
        return run_on_rgb(rgb, self._steps.color, self._threads)

    def tone(self, rgb: ArrayLike) -> Floats:
        """Sharpening, the tone curve and the encoding, in the type that `depth` asks for."""
        dtype = DTYPES[self._plan.options.bits]
        stages = self._steps.tone
        return run_on_rgb(rgb, stages, self._threads, dtype=dtype)

    def _fitting(self, rgb: ArrayLike) -> Floats:
        array, size = checked_array(rgb, (3,)), self._plan.enlarged(self._plan.capture.size)
        if array.shape[:2] != size:
            raise InputError(
                f"this stage needs the frame's own size, {size}, not {array.shape[:2]}"
            )
        return array


@source_and(Options)
def stages_for(source: Any, **options: Any) -> Stages:
    """Read a source as `develop` does, and give its stages to call one by one."""
    settings = build(Options, options)
    if settings.measure:
        raise InputError("measure leaves stages out; call levels and demosaic alone instead")
    return Stages(open_plan(source, settings))


def white_balance(rgb: ArrayLike, gains: ArrayLike) -> Floats:
    return run_on_rgb(rgb, [Scale(checked_gains(gains))])


def color_matrix(rgb: ArrayLike, matrix: ArrayLike) -> Floats:
    if np.shape(matrix) != (3, 3):
        raise InputError(f"expected a 3×3 matrix, not the shape {np.shape(matrix)}")
    return run_on_rgb(rgb, [Transform(np.asarray(matrix))])


def tone(
    rgb: ArrayLike, color_space: ColorSpace = "srgb", depth: Literal[8, 16, 32] = 16
) -> Floats:
    """Linear light in `color_space` as a finished picture."""
    options = Options(color_space=color_space, depth=depth)
    return run_on_rgb(rgb, finish.tone(options), dtype=DTYPES[options.bits])
