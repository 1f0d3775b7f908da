"""`postprocess`, a stand-in for rawpy's method of that name.

It follows LibRaw's rules for brightness, which scale each picture by its own content.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import rawpy

from rawstage.core.arrays import Floats, Integers, Pixels
from rawstage.core.camera_color import usable_gains
from rawstage.core.capture import Capture, Levels
from rawstage.core.regions import Region
from rawstage.core.spaces import D50, LINEAR, SPACES, SRGB, Space, Transfer
from rawstage.errors import InputError
from rawstage.files.read.raw import libraw_ahd, read_raw
from rawstage.isp.color.balance import Clip, Scale
from rawstage.isp.color.matrix import Transform
from rawstage.options import Options, PathName, Quality
from rawstage.pipeline.coloring import matrix_for
from rawstage.pipeline.order import steps_for
from rawstage.pipeline.plan import Plan, plan_for
from rawstage.runtime.driver import Rendering

# rawpy's keywords for steps of LibRaw's own, and what its `Params` calls them.
_UNSUPPORTED = {
    "demosaic_algorithm": "user_qual",
    "four_color_rgb": "four_color_rgb",
    "dcb_iterations": "dcb_iterations",
    "dcb_enhance": "dcb_enhance_fl",
    "fbdd_noise_reduction": "fbdd_noiserd",
    "noise_thr": "threshold",
    "median_filter_passes": "med_passes",
    "no_auto_scale": "no_auto_scale",
    "exp_preserve_highlights": "exp_preser",
    "chromatic_aberration": "aber",
    "bad_pixels_path": "bad_pixels",
}
_WIDE = Space("Wide", ((0.7347, 0.2653), (0.1152, 0.8264), (0.1566, 0.0177)), D50, LINEAR)
_ACES = Space("ACES", ((0.7347, 0.2653), (1e-9, 1.0), (0.0001, -0.077)), (0.32168, 0.33767), LINEAR)
_SPACES = {"sRGB": SRGB, "Adobe": SPACES["adobe-rgb"], "Wide": _WIDE, "ACES": _ACES}
_SPACES |= {
    "ProPhoto": SPACES["prophoto"],
    "P3D65": SPACES["display-p3"],
    "Rec2020": SPACES["rec2020"],
}
# Brightness is judged on strips of a large frame, less the rows where they join.
SAMPLED_PIXELS, STRIP, JOINT = 2_000_000, 20, 4
_DEGREES = {90: 6, 180: 3, 270: 5}


def _parameters(params: Any, options: dict[str, Any]) -> Any:
    if params is not None and options:
        raise InputError("give either params or keywords, not both")
    try:
        params, defaults = params or rawpy.Params(**options), rawpy.Params()
    except (TypeError, AttributeError, AssertionError) as error:
        raise InputError(f"rawpy takes no such options: {', '.join(options)} ({error})") from error
    for keyword, name in _UNSUPPORTED.items():
        if getattr(params, name) != getattr(defaults, name):
            raise InputError(f"rawstage cannot honor {keyword}")
    if params.output_bps not in (8, 16):
        raise InputError("output_bps must be 8 or 16")
    return params


def _levels(raw: Any, capture: Capture, params: Any) -> Levels:
    known = np.array(raw.black_level_per_channel, float)
    common = known.min() if params.user_black < 0 else params.user_black
    extra = known - known.min() if params.user_cblack is None else np.array(params.user_cblack)
    black = (common + extra)[raw.raw_colors_visible[:2, :2]]
    span = raw.white_level - black.min()
    peak = max(capture.pixels[y::2, x::2].max() - black[y, x] for y, x in np.ndindex(2, 2))
    threshold = 0.75 if params.adjust_maximum_thr > 0.99999 else params.adjust_maximum_thr
    if threshold >= 1e-5 and threshold * span < peak < span:
        span = peak
    return Levels.uniform(black, black.mean() + (params.user_sat if params.user_sat > 0 else span))


def _gains(raw: Any, camera: Floats | None, params: Any) -> Floats:
    if params.use_auto_wb or (params.use_camera_wb and camera is None):
        raw.postprocess(
            half_size=True, use_auto_wb=params.use_auto_wb, use_camera_wb=params.use_camera_wb
        )
        choices = [raw.auto_whitebalance]
    else:
        choices = [camera] if params.use_camera_wb else [params.user_mul, raw.daylight_whitebalance]
    return next(
        (gains for each in choices if (gains := usable_gains(each)) is not None), np.ones(3)
    )


def _hidden_matrix(raw: Any, space: Any) -> Floats:
    """For a few cameras LibRaw has a matrix that rawpy does not show. Its effect reveals it."""
    settings = {"half_size": True, "gamma": (1, 1), "no_auto_bright": True, "output_bps": 16}
    before, after = (
        raw.postprocess(output_color=each, **settings)[::3, ::3].reshape(-1, 3).astype(float)
        for each in (rawpy.ColorSpace.raw, space)
    )
    unclipped = (after.min(1) > 0) & (after.max(1) < 65535)
    return np.eye(3) + np.linalg.lstsq(before[unclipped], (after - before)[unclipped], 1e-3)[0].T


def _matrix(raw: Any, plan: Plan, space: Any) -> Floats:
    if space.name == "raw":
        return np.eye(3)
    if not plan.coloring.camera.illuminants:
        return _hidden_matrix(raw, space)
    return (
        SRGB.to_xyz() if space.name == "XYZ" else SRGB.to(_SPACES[space.name])
    ) @ plan.coloring.to_srgb


def _transfer(power: float, slope: float) -> Transfer:
    """A power curve, with a straight toe of this slope that meets it smoothly."""
    if power <= 0:
        raise InputError("rawstage cannot honor a gamma whose power is not above 0")
    if not slope or (slope - 1) * (power - 1) >= 0:
        return Transfer(1 / power)
    knees = np.geomspace(1e-7, 1, 100_000)[:-1]
    offsets = slope * knees * (1 / power - 1)
    best = np.abs((1 + offsets) * power * knees ** (power - 1) - slope).argmin()
    return Transfer(1 / power, offsets[best], slope, knees[best])


def _automatic_white(plan: Plan, matrix: Floats, params: Any) -> float:
    """The level that LibRaw would take to white. False color moves it, so its own AHD is asked."""
    capture, (rows, columns) = plan.capture, plan.capture.size
    height = STRIP if rows * columns > SAMPLED_PIXELS else rows
    tops = range(0, rows - height + 1, height * -(-rows * columns // SAMPLED_PIXELS))
    leveled = Rendering(capture.pixels, plan.corrections.leveling)
    cfa = capture.require_cfa()
    mosaic = np.vstack([leveled.region(Region(y, 0, y + height, columns)).values[0] for y in tops])
    for site in cfa.sites():
        mosaic[cfa.pixels_of(site)] *= plan.coloring.gains[site.color] * np.clip(
            params.exp_shift, 0.25, 8
        )
    rgb = libraw_ahd((mosaic.clip(0, 1) * 65535).astype(np.uint16), cfa)
    rgb = rgb.reshape(len(tops), height, columns, 3)[:, JOINT:-JOINT] if len(tops) > 1 else rgb
    levels = np.quantile(matrix @ rgb.reshape(-1, 3).T, 1 - params.auto_bright_thr, 1)
    return float(np.clip(levels.max() * 8192 // 1, 32, 8191) * 8)


def _encoded(linear: Integers, white: float, params: Any) -> Pixels:
    light = (np.arange(65536) * params.bright / white).clip(0, 1)
    table = (_transfer(*params.gamm).encode(light) * 65536).clip(0, 65535).astype(np.uint16)
    return (table if params.output_bps == 16 else (table >> 8).astype(np.uint8))[linear]


def postprocess(
    raw: Any,
    params: Any = None,
    *,
    quality: Quality = "standard",
    profile: PathName | None = None,
    **options: Any,
) -> Pixels:
    """What `raw.postprocess(params, **options)` gives, with rawstage's demosaicing.

    With `half_size`, or a sensor that is not Bayer, there is nothing to replace, and LibRaw runs.
    """
    if not isinstance(raw, rawpy.RawPy):
        raise InputError("expected an open rawpy image; `develop` takes paths")
    params = _parameters(params, options)
    if params.half_size or (capture := read_raw(raw)).cfa is None:
        return raw.postprocess(params)
    flip = (
        capture.flip if params.user_flip < 0 else _DEGREES.get(params.user_flip, params.user_flip)
    )
    capture = replace(capture, levels=_levels(raw, capture, params))
    plan = plan_for(capture, Options(quality=quality, profile=profile))
    gains = _gains(raw, capture.color.as_shot, params)
    gains = gains / (gains.max() if params.highlight else gains.min())
    coloring = replace(
        plan.coloring,
        gains=gains,
        to_srgb=matrix_for(plan.coloring.camera, plan.profile.profile.charts, gains),
    )
    plan = replace(plan, coloring=coloring)
    steps = steps_for(plan)
    highlights = list(steps.highlights) if params.highlight > 1 else [Clip()]
    if params.exp_shift != 1:
        highlights += [Scale(np.full(3, np.clip(params.exp_shift, 0.25, 8))), Clip()]
    matrix = _matrix(raw, plan, rawpy.ColorSpace(params.output_color))
    steps = steps._replace(highlights=highlights, color=[Transform(matrix)], tone=())
    automatic = not params.no_auto_bright and params.highlight in (0, 2)
    white = _automatic_white(plan, matrix, params) if automatic else 65536
    linear = Rendering(capture.pixels, steps.stages, np.uint16, flip & 7).array()
    return _encoded(linear, white, params)
