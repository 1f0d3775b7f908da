"""The stages one at a time, on whole arrays. Chained in this order, they equal `develop`.

Pictures are float32 [rows, columns, 3] in linear light, and nothing is clipped before `tone`.
"""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from rawstage import pipeline
from rawstage.capture import MAX_PIXELS
from rawstage.color.balance import Scale
from rawstage.color.tone import Transform
from rawstage.driver import Rendering
from rawstage.errors import InputError
from rawstage.frame import Frame
from rawstage.inference.demosaic import Demosaic
from rawstage.inference.upscale import FORMATIONS, Upscale
from rawstage.options import (
    ColorSpace,
    Options,
    PathName,
    Pattern,
    Quality,
    build,
    checked,
    number,
    one_of,
    several,
    source_and,
)
from rawstage.preparation import open_frame
from rawstage.profile import library
from rawstage.profile.records import Camera
from rawstage.regions import Image, Patch, Region, Stage
from rawstage.sensor.levels import CLIP_REACH
from rawstage.survey import Survey

_POSITIVE = number(1e-30, 1e30)


class _Finite(Stage):
    """Checks each block while it is in cache anyway."""

    def apply(self, patch: Patch, region: Region) -> Patch:
        _require_finite(patch.values)
        return patch


def _require_finite(values: Image) -> None:
    if not np.isfinite(values).all():
        raise InputError("the array holds NaN or infinity")


def _array(values: ArrayLike, channels: tuple[int, ...], least: int = 1) -> Image:
    array = np.asarray(values)
    if array.ndim < 2 or array.shape[2:] != channels or min(array.shape[:2]) < least:
        wanted = "rows × columns" + " × 3" * len(channels)
        raise InputError(f"expected {wanted}, {least}×{least} or more, not the shape {array.shape}")
    if array.dtype.kind not in "uif":
        raise InputError(f"expected an array of real numbers, not of {array.dtype}")
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise InputError(f"the array is past the limit of {MAX_PIXELS // 10**6} megapixels")
    return array


def _gains(gains: Any) -> Image:
    """rawpy's lists have a fourth entry, for the second green, which is often 0."""
    listed = checked("gains", gains, several(number(0, 1e30), 3, 4))
    return np.array(checked("gains", listed[:3], several(_POSITIVE, 3)))


def _run(rgb: ArrayLike, stages: Sequence[Stage], threads: int | None = None, **more: Any) -> Image:
    return Rendering(_array(rgb, (3,)), [_Finite(), *stages], threads=threads, **more).array()


def _inner_gains(array: Image, pattern: str | None, gains: Any, white: Any) -> Image:
    survey = Survey.of(array, pattern)
    _require_finite(survey.colors)
    white = None if white is None else checked("white", white, _POSITIVE)
    return survey.inner_gains(survey.detail_gains() if gains is None else _gains(gains), white)


def demosaic(
    mosaic: ArrayLike,
    pattern: Pattern | str,
    quality: Quality = "standard",
    gains: ArrayLike | None = None,
    white: float | None = None,
    *,
    profile: PathName | None = None,
    threads: int | None = None,
) -> Image:
    """A black-subtracted linear mosaic, at any scale, as RGB at that same scale.

    `gains` are the red, green and blue multipliers that would balance it, and `white` is the
    value at which it clips. Both only guide the method, and are estimated if omitted. Measured
    samples are kept exactly, and nothing is clipped.

    >>> demosaic(np.full((4, 6), 100), "RGGB").round().tolist()[0][0]
    [100.0, 100.0, 100.0]
    """
    options = Options(quality=quality, profile=profile, threads=threads)
    pattern, array = checked("pattern", pattern, one_of(*get_args(Pattern))), _array(mosaic, (), 2)
    model = library.choose(Camera(), profile).model(options.quality)
    stage = Demosaic(model, pattern, _inner_gains(array, pattern, gains, white))
    checks = [_Finite()] if array.dtype.kind == "f" else []
    return Rendering(array, [*checks, stage], threads=options.threads).array()


def upscale(
    rgb: ArrayLike,
    source: Literal["picture", "sensor"] = "picture",
    gains: ArrayLike | None = None,
    white: float | None = None,
    *,
    profile: PathName | None = None,
    threads: int | None = None,
) -> Image:
    """Linear RGB at twice the width and height.

    A "picture" was shrunk bicubically on encoded values; in a "sensor" image, pixels integrate
    linear light. `gains` and `white` are as for `demosaic`; a picture counts as balanced.
    """
    options = Options(profile=profile, threads=threads)
    source, array = checked("source", source, one_of(*FORMATIONS)), _array(rgb, (3,))
    model = library.choose(Camera(), profile).model(f"upscale-{source}")
    gains = (1, 1, 1) if gains is None and source == "picture" else gains
    stage = Upscale(model, FORMATIONS[source], _inner_gains(array, None, gains, white))
    return _run(array, [stage], options.threads)


class _Beside(Stage):
    """Gives each block the notes on clipping that the capture has for it."""

    def __init__(self, frame: Frame, enlarged: int) -> None:
        stages = [*frame.leveling, *pipeline.repairing(frame)]
        self.leveling, self.enlarged = Rendering(frame.capture.pixels, stages), enlarged

    def apply(self, patch: Patch, region: Region) -> Patch:
        n, bounds = self.enlarged, Region(0, 0, *self.leveling.shape[:2])
        outer = Region(*(edge // n for edge in region)).grown(CLIP_REACH + 1).overlap(bounds)
        fullness = self.leveling.region(outer).fullness
        if fullness is not None:
            enlarged = Region(*(edge * n for edge in outer))
            fullness = fullness.repeat(n, 1).repeat(n, 2)[region.inside(enlarged)].copy()
        return Patch(region, patch.values, fullness)


class Stages:
    """The stages of one capture, set up as `develop` would with the same options."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._threads = frame, frame.options.threads

    @property
    def pattern(self) -> str | None:
        return self._frame.capture.pattern

    @property
    def gains(self) -> Image:
        """The white balance, with the least gain at 1."""
        return self._frame.gains

    @property
    def to_srgb(self) -> Image:
        """From balanced camera RGB to linear sRGB."""
        return self._frame.to_srgb

    def levels(self) -> Image:
        """The corrected mosaic, black at 0 and white at 1; RGB for a sensor that is not Bayer."""
        frame, channels = self._frame, 1 if self.pattern else 3
        stages = [*frame.leveling, *pipeline.mending(frame)]
        result = Rendering(
            frame.capture.pixels, stages, threads=self._threads, channels=channels
        ).array()
        return result[..., 0] if self.pattern else result

    def demosaic(self, mosaic: ArrayLike) -> Image:
        """With denoising, if the options ask for it."""
        array = _array(mosaic, () if self.pattern else (3,), 2)
        stages = [_Finite(), *pipeline.demosaicing(self._frame)]
        return Rendering(array, stages, threads=self._threads).array()

    def upscale(self, rgb: ArrayLike) -> Image:
        """Unless the options have `upscale=2`, a copy."""
        return _run(rgb, pipeline.enlarging(self._frame), self._threads)

    def white_balance(self, rgb: ArrayLike) -> Image:
        return white_balance(rgb, self.gains)

    def highlights(self, rgb: ArrayLike) -> Image:
        stages = [
            _Beside(self._frame, self._frame.options.upscale),
            pipeline.highlights(self._frame),
        ]
        return _run(self._fitting(rgb), stages, self._threads)

    def geometry(self, rgb: ArrayLike) -> Image:
        """Lens distortion, pixel aspect, crop and orientation."""
        stages, flip = list(pipeline.geometry(self._frame)), pipeline.turn(self._frame)
        return _run(self._fitting(rgb), stages, self._threads, flip=flip)

    def color(self, rgb: ArrayLike) -> Image:
        """The color matrix and exposure: linear light in the output's color space."""
        return _run(rgb, [pipeline.color(self._frame)], self._threads)

    def tone(self, rgb: ArrayLike) -> Image:
        """Sharpening, the tone curve and the encoding, in the type that `depth` asks for."""
        dtype = pipeline.DTYPES[self._frame.options.bits]
        stages = list(pipeline.tone(self._frame.options, pipeline.exposure(self._frame)[1]))
        return _run(rgb, stages, self._threads, dtype=dtype)

    def _fitting(self, rgb: ArrayLike) -> Image:
        array, size = _array(rgb, (3,)), self._frame.enlarged(self._frame.capture.size)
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
    return Stages(open_frame(source, settings))


def white_balance(rgb: ArrayLike, gains: ArrayLike) -> Image:
    return _run(rgb, [Scale(_gains(gains))])


def color_matrix(rgb: ArrayLike, matrix: ArrayLike) -> Image:
    if np.shape(matrix) != (3, 3):
        raise InputError(f"expected a 3×3 matrix, not the shape {np.shape(matrix)}")
    return _run(rgb, [Transform(np.asarray(matrix))])


def tone(rgb: ArrayLike, color_space: ColorSpace = "srgb", depth: Literal[8, 16, 32] = 16) -> Image:
    """Linear light in `color_space` as a finished picture."""
    options = Options(color_space=color_space, depth=depth)
    return _run(rgb, list(pipeline.tone(options)), dtype=pipeline.DTYPES[options.bits])
