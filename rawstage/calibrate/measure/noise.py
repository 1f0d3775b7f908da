"""The photon transfer curve: noise variance against signal, and where the sensor saturates."""

from dataclasses import dataclass, field, replace

import numpy as np

from rawstage.calibrate.frames import Frames
from rawstage.core.arrays import Floats
from rawstage.core.capture import Capture
from rawstage.core.records import Noise
from rawstage.errors import CalibrationError, naming
from rawstage.isp.sensor.saturation import find_saturation
from rawstage.isp.sensor.noise import SIDE, fit_noise, photo_points
from rawstage.isp.sensor.planes import blocks, normalized, sites

Points = list[tuple[Floats, Floats]]  # signal and variance, for each color
GROUPS, MOVED = 40, 2.2  # a block whose variance is this many times its group's has moved


@dataclass(frozen=True)
class Transfer:
    noise: Noise
    points: Points
    pairs: int
    span: float  # counts from black to white


@dataclass
class _Series:
    """The frames at one ISO."""

    span: float
    paired: list[Points] = field(default_factory=list)
    single: list[Points] = field(default_factory=list)
    waiting: tuple[Capture, Floats] | None = None
    saturation: float | None = None


def _pair_points(first: Floats, second: Floats, capture: Capture, top: float) -> Points | None:
    """For each block. None if the two frames are not of one still scene at one exposure."""
    means = [each.mean(-1) for each in (first, second)]
    usable = np.maximum(first.max(-1), second.max(-1)) < 0.97 * top
    usable &= (first == first.min()).sum(-1) < SIDE  # some cameras cut the noise off at black
    lit = min(means[0].mean(), means[1].mean()) > 0.005
    flicker = float(means[0].mean() / means[1].mean()) if lit else 1.0
    difference = first - np.float32(flicker) * second
    variance = difference.var(-1, ddof=1) / (1 + flicker**2)
    if not usable.any():
        return None
    if not variance[usable].any():
        raise CalibrationError(
            "the same as the frame before it, so their difference shows no noise"
        )
    # Noise averages away within a block; a changed scene does not.
    drift = difference.mean(-1)[usable] - np.median(difference.mean(-1)[usable])
    if abs(flicker - 1) > 0.1 or np.median(drift**2 / (variance[usable] + 1e-20)) > 0.25:
        return None
    colors, signal = (
        np.array(capture.require_cfa().colors.ravel())[:, None, None],
        (means[0] + means[1]) / 2,
    )
    return [(signal[usable & (colors == c)], variance[usable & (colors == c)]) for c in range(3)]


def _grouped(signal: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Means of blocks at like levels, most finely in the shadows, where b is decided."""
    order, count = np.argsort(signal), int(np.clip(len(signal) // 30, 1, GROUPS))
    cuts = (np.linspace(0, 1, count + 1)[1:-1] ** 1.5 * len(signal)).astype(int)
    groups = [group for group in np.split(order, cuts) if len(group)]
    still = [g[variance[g] <= MOVED * np.quantile(variance[g], 0.7)] for g in groups]
    signal, variance = np.array([(signal[g].mean(), variance[g].mean()) for g in still], float).T
    return signal, variance


def _add(series: _Series, capture: Capture) -> None:
    mosaic, share = normalized(capture), find_saturation(capture.pixels, capture.cfa, capture.levels)
    if share < 1 or np.count_nonzero(mosaic >= 0.999) > 20:
        series.saturation = float(capture.levels.black.mean() + share * series.span)
    own = blocks(sites(mosaic), SIDE)
    if series.waiting and (points := _pair_points(series.waiting[1], own, capture, share)):
        series.paired.append(points)
        series.waiting = None
        return
    if series.waiting:
        series.single.append(photo_points(series.waiting[0]))
    series.waiting = (capture, own)


def measure_noise(frames: Frames) -> list[Transfer]:
    """For each ISO: from neighboring frames that show the same, or else from single ones."""
    by_iso: dict[float | None, _Series] = {}
    for path, capture in frames:
        span = float(capture.levels.white[0] - capture.levels.black.mean())
        with naming(path):
            if min(capture.size) < 4 * SIDE:
                raise CalibrationError("too small to measure noise in")
            _add(by_iso.setdefault(capture.metadata.iso, _Series(span)), capture)
    transfers = []
    for iso, series in by_iso.items():
        single = [*series.single, *([photo_points(series.waiting[0])] if series.waiting else [])]
        by_color = zip(*(series.paired or single), strict=True)
        points = [
            (np.concatenate([p[0] for p in c]), np.concatenate([p[1] for p in c])) for c in by_color
        ]
        if not all(len(signal) for signal, _ in points):
            raise CalibrationError("one color is clipped all over; expose the frames less")
        points = [_grouped(*each) for each in points] if series.paired else points
        noise = replace(fit_noise(points, iso), saturation=series.saturation)
        transfers.append(Transfer(noise, points, len(series.paired), series.span))
    return transfers
