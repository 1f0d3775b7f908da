"""`demosaic` and `upscale`: the models on a caller's own arrays."""

from typing import Any, Literal, get_args

from numpy.typing import ArrayLike

from rawstage.core.arrays import Floats
from rawstage.core.cfa import Cfa
from rawstage.core.identity import Camera
from rawstage.isp.demosaic import Demosaic
from rawstage.isp.statistics import Statistics
from rawstage.isp.upscale import FORMATIONS, Upscale
from rawstage.jobs.arrays import (
    POSITIVE,
    RequireFinite,
    checked_array,
    checked_gains,
    require_finite,
    run_on_rgb,
)
from rawstage.options import Options, PathName, Pattern, Quality, checked, one_of
from rawstage.profiles import library
from rawstage.runtime.driver import Rendering


def _model_gains(array: Floats, cfa: Cfa | None, gains: Any, white: Any) -> Floats:
    statistics = Statistics.of(array, cfa)
    require_finite(statistics.colors)
    white = None if white is None else checked("white", white, POSITIVE)
    return statistics.model_gains(
        statistics.detail_gains() if gains is None else checked_gains(gains), white
    )


def demosaic(
    mosaic: ArrayLike,
    pattern: Pattern | str,
    quality: Quality = "standard",
    gains: ArrayLike | None = None,
    white: float | None = None,
    *,
    profile: PathName | None = None,
    threads: int | None = None,
) -> Floats:
    """A black-subtracted linear mosaic, at any scale, as RGB at that same scale.

    `gains` are the red, green and blue multipliers that would balance it, and `white` is the
    value at which it clips. Both only guide the method, and are estimated if omitted. Measured
    samples are kept exactly, and nothing is clipped.

    >>> demosaic(np.full((4, 6), 100), "RGGB").round().tolist()[0][0]
    [100.0, 100.0, 100.0]
    """
    options = Options(quality=quality, profile=profile, threads=threads)
    pattern, array = (
        checked("pattern", pattern, one_of(*get_args(Pattern))),
        checked_array(mosaic, (), 2),
    )
    model = library.choose(Camera(), profile).model(options.quality)
    stage = Demosaic(model, Cfa(pattern), _model_gains(array, Cfa(pattern), gains, white))
    checks = [RequireFinite()] if array.dtype.kind == "f" else []
    return Rendering(array, [*checks, stage], threads=options.threads).array()


def upscale(
    rgb: ArrayLike,
    source: Literal["picture", "sensor"] = "picture",
    gains: ArrayLike | None = None,
    white: float | None = None,
    *,
    profile: PathName | None = None,
    threads: int | None = None,
) -> Floats:
    """Linear RGB at twice the width and height.

    A "picture" was shrunk bicubically on encoded values; in a "sensor" image, pixels integrate
    linear light. `gains` and `white` are as for `demosaic`; a picture counts as balanced.
    """
    options = Options(profile=profile, threads=threads)
    source, array = checked("source", source, one_of(*FORMATIONS)), checked_array(rgb, (3,))
    model = library.choose(Camera(), profile).model(f"upscale-{source}")
    gains = (1, 1, 1) if gains is None and source == "picture" else gains
    stage = Upscale(model, FORMATIONS[source], _model_gains(array, None, gains, white))
    return run_on_rgb(array, [stage], options.threads)
