"""The order of stages."""

from collections.abc import Iterator, Sequence

import numpy as np

from rawstage.color.balance import Scale
from rawstage.color.highlights import Highlights
from rawstage.color.sharpen import Sharpen
from rawstage.color.spaces import SPACES, SRGB
from rawstage.color.tone import Encode, Tone, Transform, automatic_gain
from rawstage.driver import Rendering
from rawstage.frame import Frame
from rawstage.geometry import Crop, Resize, Undistort, squared
from rawstage.inference.demosaic import Demosaic
from rawstage.inference.denoise import Denoise
from rawstage.inference.upscale import FORMATIONS, Upscale
from rawstage.options import Options
from rawstage.regions import Region, Stage
from rawstage.sensor.defects import Repair
from rawstage.sensor.fringes import Defringe, measure_fringes
from rawstage.sensor.shading import Shade

DTYPES = {8: np.uint8, 16: np.uint16, 32: np.float32}
TONE_SPACE = SPACES["rec2020"]  # the same for every output space, so that all show one picture


def develop(frame: Frame, reconstruction: Sequence[Stage] = ()) -> Rendering:
    """`reconstruction` takes the place of demosaicing and enlarging."""
    options, stages = frame.options, [*frame.leveling, *mending(frame)]
    stages += reconstruction or [*demosaicing(frame), *enlarging(frame)]
    if options.measure:
        stages += geometry(frame)
    elif options.for_editor:
        stages += [*within_white(frame), *geometry(frame)]
    else:
        stages += [Scale(frame.gains), highlights(frame), *geometry(frame), color(frame)]
        stages += tone(options, exposure(frame)[1])
    if options.sharpen and (options.measure or options.linear or options.for_editor):
        frame.notes.append("sharpening is off for linear output")
    flip = 0 if options.measure or options.for_editor else turn(frame)
    return Rendering(frame.capture.pixels, stages, DTYPES[options.bits], flip, options.threads)


def repairing(frame: Frame) -> list[Stage]:
    bad, search = frame.bad_pixels, frame.options.fix_hot_pixels
    return [Repair(bad, search)] if frame.capture.pattern and (len(bad) or search) else []


def mending(frame: Frame) -> Iterator[Stage]:
    capture, options, pattern = frame.capture, frame.options, frame.capture.pattern
    if pattern is None:
        if options.denoise or options.fix_hot_pixels or options.fix_chromatic_aberration:
            frame.notes.append("denoising and the fixes for pixels and fringes need a Bayer mosaic")
        return
    yield from repairing(frame)
    if options.fix_chromatic_aberration:
        terms = measure_fringes(Rendering(capture.pixels, frame.leveling), pattern)
        red, blue = -terms.sum(1)
        frame.notes.append(f"moved red by {red:+.1f} and blue by {blue:+.1f} pixels in the corners")
        yield Defringe(terms, pattern, frame.shot_gains, capture.size)


def demosaicing(frame: Frame) -> Iterator[Stage]:
    options, pattern = frame.options, frame.capture.pattern
    if pattern and options.denoise:
        model = frame.chosen.model("denoise")
        yield Denoise(model, pattern, frame.inner_gains, frame.noise, options.denoise)
    elif pattern:
        yield Demosaic(frame.chosen.model(options.quality), pattern, frame.inner_gains)


def enlarging(frame: Frame) -> list[Stage]:
    if frame.options.upscale == 1:
        return []
    return [Upscale(frame.chosen.model("upscale-sensor"), FORMATIONS["sensor"], frame.inner_gains)]


def highlights(frame: Frame) -> Stage:
    return Highlights(
        frame.survey, frame.gains, frame.saturation, frame.enlarged(frame.capture.size)
    )


def headroom(frame: Frame) -> float:
    """How far past white the gain maps can lift a value."""
    capture, last = frame.capture, frame.leveling[-1]
    channels = len(capture.levels.white)
    return max(last.peak(capture.size, channels), 1.0) if isinstance(last, Shade) else 1.0


def within_white(frame: Frame) -> list[Stage]:
    """Scaled down to fit, an editor can no longer tell what was clipped, so that is mended here."""
    room = headroom(frame)
    return (
        [Scale(frame.gains), highlights(frame), Scale(1 / frame.gains / room)] if room > 1 else []
    )


def camera_crop(frame: Frame) -> Region | None:
    """In the pixels of the result, before it is turned."""
    capture = frame.capture
    if capture.crop is None:
        return None
    size = frame.enlarged(
        squared(capture.size, 1 if frame.options.measure else capture.pixel_aspect)
    )
    edges = np.multiply(capture.crop, np.tile(np.divide(size, capture.size), 2)).round()
    return Region(*edges.astype(int).tolist())


def geometry(frame: Frame) -> Iterator[Stage]:
    capture, options, size = frame.capture, frame.options, frame.enlarged(frame.capture.size)
    if capture.warp and not options.measure:
        yield Undistort(capture.warp, size, frame.scale)
    if not options.measure:
        yield Resize(size, frame.enlarged(squared(capture.size, capture.pixel_aspect)))
    if options.crop and (kept := camera_crop(frame)):
        yield Crop(kept)
    elif options.crop:
        frame.notes.append("the file names no crop")


def turn(frame: Frame) -> int:
    return frame.capture.flip if frame.options.orientation == "camera" else 0


def exposure(frame: Frame) -> tuple[float, float]:
    """The gain, and the level that the tone curve must take to white."""
    if frame.options.exposure == "auto":
        return automatic_gain(frame.survey, frame.gains), 1.0
    baseline = 1.0 if frame.options.linear else 2**frame.capture.baseline_exposure
    return 2**frame.options.exposure * baseline, min(baseline, 1.0)


def color(frame: Frame) -> Stage:
    space = SPACES.get(frame.options.space)
    return Transform(exposure(frame)[0] * (SRGB.to(space) @ frame.to_srgb if space else np.eye(3)))


def tone(options: Options, white: float = 1.0) -> Iterator[Stage]:
    if options.linear:
        return
    if options.sharpen:
        yield Sharpen(options.sharpen)
    space = SPACES.get(options.space)
    yield Tone(space.to(TONE_SPACE) if space else np.eye(3), white)
    yield Encode((space or SRGB).transfer)
