"""Chooses the look of one picture, and its exposure."""

from dataclasses import dataclass, replace

import numpy as np

from rawstage.core.arrays import Floats, Gains, Matrix
from rawstage.core.capture import Capture, NoPreview
from rawstage.core.regions import whole
from rawstage.core.spaces import SPACES, SRGB
from rawstage.isp.look.exposure import automatic_gain
from rawstage.isp.look.fitting import Scene
from rawstage.isp.look.gain_table import LocalGain
from rawstage.isp.look.looks import FIXED_LOOKS, NEUTRAL, STANDARD, Look
from rawstage.isp.look.matching import TOO_LITTLE, UnfitPreview, match
from rawstage.isp.look.thumbnail import SHORT_SIDE, thumbnail
from rawstage.isp.statistics import Statistics
from rawstage.options import Options, Purpose
from rawstage.pipeline.coloring import Coloring
from rawstage.runtime.driver import Rendering

CONTROLS = ("contrast", "saturation", "highlights", "shadows")
LEAST_TABLE_GAIN = 1 / 16


@dataclass(frozen=True)
class LookChoice:
    name: str | None  # of the look; None for linear output
    look: Look
    exposure: float  # a gain
    white: float  # the level of exposed light that the look takes to white
    balance: Gains  # what the look adds to the white balance
    notes: tuple[str, ...] = ()

    def shown(self, gains: Gains) -> Gains:
        """From those of the white balance, the gains that take a screen's white to 1."""
        return gains * self.exposure * self.look.gain


def _blown_level(look: Look, capture: Capture, gains: Gains, saturation: float) -> float:
    """What a pixel becomes if all its channels are clipped, as far as the look reaches."""
    level = min(gains.max() * saturation, look.reach)
    if capture.gain_table:
        level *= max(capture.gain_table.gains[..., -1].min(), LEAST_TABLE_GAIN)
    return float(level)


def with_gain_table(colors: Floats, to_srgb: Matrix, capture: Capture) -> Floats:
    """`colors` are camera RGB on an even grid over the capture."""
    table = capture.gain_table
    if table is None:
        return colors
    pitch = np.divide(capture.size, colors.shape[:2])
    origin = np.add(table.origin, 0.5) / pitch - 0.5
    table = replace(table, origin=tuple(origin), spacing=tuple(table.spacing / pitch))
    small = Rendering(colors, [LocalGain(table, to_prophoto(to_srgb, capture))])
    return small.region(whole(colors.shape)).values.transpose(1, 2, 0)


def to_prophoto(to_srgb: Matrix, capture: Capture) -> Matrix:
    """To the light that a gain table is looked up by."""
    return 2**capture.baseline_exposure * SRGB.to(SPACES["prophoto"]) @ to_srgb


def _matched(capture: Capture, coloring: Coloring, saturation: float) -> tuple[Look, Gains]:
    """At the camera's own balance and exposure, whatever the options ask for."""
    if isinstance(capture.preview, NoPreview):
        raise UnfitPreview(capture.preview.value)
    if min(capture.size) < SHORT_SIDE:
        raise UnfitPreview(TOO_LITTLE)
    gains = coloring.shot_gains / coloring.shot_gains.min()
    baseline = 2**capture.baseline_exposure
    small = thumbnail(capture, saturation)
    colors = with_gain_table(small.colors, coloring.shot_to_srgb * gains, capture)
    scene = Scene(
        light=(colors * baseline * gains).transpose(2, 0, 1).astype(np.float32),
        to_srgb=coloring.shot_to_srgb,
        white=baseline * _blown_level(STANDARD, capture, gains, saturation),
        balanced_as_shot=capture.color.as_shot is not None,
    )
    try:
        return match(scene, small.clipped, capture.preview)
    except UnfitPreview:
        if capture.crop is None:
            raise
    # Under a digital zoom, the preview may show the camera's crop alone.
    crop = capture.crop.scaled(capture.size, small.clipped.shape).slices
    return match(replace(scene, light=scene.light[:, *crop]), small.clipped[crop], capture.preview)


def _unfinished(capture: Capture, options: Options, exposure: float) -> LookChoice:
    asked = [name for name in ("look", *CONTROLS, "sharpen") if getattr(options, name)]
    notes = [f"linear output takes no {' or '.join(asked)}"] if asked else []
    if capture.gain_table and options.purpose is Purpose.EDITOR:
        notes.append("left out the DNG's gain table, which is part of its look")
    return LookChoice(None, NEUTRAL, exposure, 1.0, np.ones(3), tuple(notes))


def _default_look(capture: Capture, options: Options, coloring: Coloring) -> str:
    """A chart's color was measured, and camera RGB has none to match."""
    from_camera = capture.preview is not NoPreview.BARE
    can_match = from_camera and not coloring.charted and options.space != "camera"
    return "camera" if can_match else "standard"


def baseline_gain(capture: Capture, options: Options) -> float:
    """`linear` keeps the sensor's white at 1 even in a DNG, whose purpose is an editor."""
    return 1.0 if options.linear else 2**capture.baseline_exposure


def choose_look(
    capture: Capture,
    options: Options,
    statistics: Statistics,
    coloring: Coloring,
    saturation: float,
) -> LookChoice:
    if options.exposure == "auto":
        seen = statistics
        if options.purpose is Purpose.PICTURE:
            to_srgb = coloring.to_srgb * coloring.gains
            seen = replace(seen, colors=with_gain_table(seen.colors, to_srgb, capture))
        exposure = white = automatic_gain(seen, coloring.gains)
    else:
        baseline = baseline_gain(capture, options)
        exposure = baseline * 2**options.exposure
        white = max(exposure, baseline)  # brighter is rolled off; darker turns white to gray
    if options.purpose is not Purpose.PICTURE:
        return _unfinished(capture, options, exposure)

    name = options.look or _default_look(capture, options, coloring)
    look = FIXED_LOOKS.get(name, STANDARD)
    balance: Gains = np.ones(3)
    notes = []
    if name == "camera":
        try:
            look, camera_balance = _matched(capture, coloring, saturation)
        except UnfitPreview as reason:
            name = "standard"
            notes.append(f"standard look: {reason}")
        else:
            if options.exposure == "auto":
                look = replace(look, gain=STANDARD.gain)
            if options.white_balance == "camera" and not capture.is_monochrome:
                balance = camera_balance
    look = look.adjusted(options.contrast / 100, options.saturation / 100)
    white *= _blown_level(look, capture, coloring.gains * balance, saturation)
    return LookChoice(name, look, exposure, white, balance, tuple(notes))
