"""Chooses the look of one picture, and its exposure."""

from dataclasses import dataclass, replace

import numpy as np

from rawstage.core.arrays import Gains
from rawstage.core.capture import NO_PREVIEW, Capture
from rawstage.core.stage import TOO_CLIPPED
from rawstage.isp.look.exposure import automatic_gain
from rawstage.isp.look.looks import FIXED_LOOKS, NEUTRAL, STANDARD, Look
from rawstage.isp.look.matching import UnfitPreview, match
from rawstage.isp.statistics import Statistics
from rawstage.options import Options
from rawstage.pipeline.coloring import Coloring

CONTROLS = ("contrast", "saturation", "highlights", "shadows")


@dataclass(frozen=True)
class Styling:
    name: str | None  # of the look; None for linear output
    look: Look
    exposure: float  # a gain
    white: float  # the level of exposed light that the look takes to white
    balance: Gains  # what the look adds to the white balance
    notes: tuple[str, ...] = ()


def _blown_level(look: Look, gains: Gains, saturation: float) -> float:
    """What a pixel is rebuilt to if all its channels are clipped, as far as the look reaches."""
    return float(np.clip(gains.max() * saturation, saturation, look.reach))


def _matched(
    capture: Capture, statistics: Statistics, coloring: Coloring, saturation: float
) -> tuple[Look, Gains]:
    """The camera's look, and apart from it its change to the balance, so that white stays white."""
    if isinstance(capture.preview, str):
        raise UnfitPreview(capture.preview or NO_PREVIEW)
    gains = coloring.shot_gains / coloring.shot_gains.min()
    to_srgb = coloring.shot_to_srgb
    baseline = 2**capture.baseline_exposure
    light = (statistics.colors * gains) @ (baseline * to_srgb.T)
    clipped = statistics.clip_mask >= TOO_CLIPPED
    rows, columns = capture.size
    aspect = columns * capture.pixel_aspect / rows
    white = baseline * _blown_level(STANDARD, gains, saturation)
    look = match(light, clipped, capture.preview, aspect, white)
    gray = np.linalg.solve(look.matrix @ to_srgb, np.ones(3))  # in balanced camera RGB
    if gray.min() <= 0:
        raise UnfitPreview("no balance gives the preview")
    matrix = look.matrix @ (to_srgb * gray) @ np.linalg.inv(to_srgb)
    return replace(look, gain=look.gain / gray[1], matrix=matrix), gray[1] / gray


def _unfinished(options: Options, exposure: float) -> Styling:
    asked = [name for name in ("look", *CONTROLS, "sharpen") if getattr(options, name)]
    notes = (f"linear output takes no {' or '.join(asked)}",) if asked else ()
    return Styling(None, NEUTRAL, exposure, 1.0, np.ones(3), notes)


def _default_look(capture: Capture, options: Options, coloring: Coloring) -> str:
    """A chart's color was measured, and camera RGB has none to match."""
    from_camera = len(capture.preview) > 0
    return (
        "camera"
        if from_camera and not coloring.charted and options.space != "camera"
        else "standard"
    )


def styling_for(
    capture: Capture,
    options: Options,
    statistics: Statistics,
    coloring: Coloring,
    saturation: float,
) -> Styling:
    if options.exposure == "auto":
        exposure = white = automatic_gain(statistics, coloring.gains)
    else:
        baseline = 1.0 if options.linear else 2**capture.baseline_exposure
        exposure = baseline * 2**options.exposure
        white = max(exposure, baseline)  # brighter is rolled off; darker turns white to gray
    if not options.finishes:
        return _unfinished(options, exposure)

    name = options.look or _default_look(capture, options, coloring)
    look = FIXED_LOOKS.get(name, STANDARD)
    balance: Gains = np.ones(3)
    notes = []
    if name == "camera":
        try:
            look, camera_balance = _matched(capture, statistics, coloring, saturation)
        except UnfitPreview as reason:
            name = "standard"
            notes.append(f"standard look: {reason}")
        else:
            if options.exposure == "auto":
                look = replace(look, gain=STANDARD.gain)
            if options.white_balance == "camera" and not capture.is_monochrome:
                balance = camera_balance
    look = look.adjusted(options.contrast / 100, options.saturation / 100)
    white *= _blown_level(look, coloring.gains * balance, saturation)
    return Styling(name, look, exposure, white, balance, tuple(notes))
