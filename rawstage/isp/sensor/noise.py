"""How noisy a frame is: from a profile, from its own tags, or from the picture itself."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rawstage.core.arrays import Floats
from rawstage.core.camera_color import blend
from rawstage.core.capture import Capture
from rawstage.core.records import Noise
from rawstage.core.regions import Region
from rawstage.isp.sensor.levels import Normalize
from rawstage.runtime.driver import Rendering

SIDE, STRIPS, BINS = 8, 48, 12  # blocks of SIDE × SIDE samples of one color
SMOOTHEST = 0.25
FROM_PICTURE = "the picture"


def fit_line(signal: Floats, variance: Floats) -> tuple[float, float]:
    """Variance = a · signal + b, with neither below 0, weighing relative errors alike."""
    basis, fitted = np.column_stack([signal.clip(0), np.ones_like(signal)]), variance
    a, b = 0.0, float(np.median(variance))
    if np.ptp(signal) < 0.2 * np.abs(signal).mean() or len(signal) < 3:
        # One level cannot tell the two apart. Light is noisy in itself; darkness is not.
        return (b / signal.mean(), 0.0) if signal.mean() > 10 * b**0.5 else (0.0, b)
    for _ in range(8):
        scale = fitted + 1e-3 * variance.mean() + 1e-30
        weights = 1 / scale / np.sqrt(1 + (10 * (variance - fitted) / scale) ** 2)
        system, wanted = basis * weights[:, None], variance * weights
        a, b = np.linalg.lstsq(system, wanted)[0]
        if min(a, b) < 0:
            alone = wanted @ system / ((system**2).sum(0) + 1e-30)
            a, b = (alone[0], 0) if b < 0 else (0, alone[1])
        fitted = basis @ (a, b)
    return float(a), float(b)


def _blocks(capture: Capture) -> Floats:
    """[site, n, SIDE, SIDE] from strips spread down the frame."""
    (rows, columns), side = capture.size, 2 * SIDE
    rendering = Rendering(capture.pixels, [Normalize(capture.levels, capture.cfa)])
    tops = np.arange(0, rows - side + 1, side * max(rows // side // STRIPS, 1)).tolist()
    strips = [rendering.region(Region(top, 0, top + side, columns)).values[0] for top in tops]
    blocks = sliding_window_view(np.array(strips), side, 2)[:, :, ::side].swapaxes(1, 2)
    return blocks.reshape(-1, SIDE, 2, SIDE, 2).transpose(2, 4, 0, 1, 3).reshape(4, -1, SIDE, SIDE)


def _smoothest(means: Floats, coarse: Floats, fine: Floats) -> tuple[float, float]:
    """Signal and variance. Where even the smoothest blocks have texture, its share is taken off."""
    order, count = np.argsort(coarse), max(int(len(coarse) * SMOOTHEST), 1)
    smooth, busy = order[:count], order[len(order) // 2 :]
    variance, texture = float(fine[smooth].mean()), float(coarse[smooth].mean())
    leak = min(float(np.median(fine[busy] / (coarse[busy] + 1e-30))), 0.7)
    left = variance - leak / (1 - leak) * max(texture - 1.5 * variance, 0)
    return float(means[smooth].mean()), max(left, 0.15 * variance)


def photo_points(capture: Capture) -> list[tuple[Floats, Floats]]:
    """Signal and noise variance for each color, from the smoothest parts of one picture.

    Blocks are chosen by their coarse detail and measured by their fine detail. White noise is
    independent between the two, so the choice does not bias the measurement.
    """
    index = np.arange(SIDE)
    cosines = np.cos(np.pi * index[:, None] * (index + 0.5) / SIDE)
    cosines = (cosines / np.linalg.norm(cosines, axis=1, keepdims=True)).astype(np.float32)
    order, blocks = index[:, None] + index, _blocks(capture)
    power = (cosines @ blocks @ cosines.T) ** 2
    coarse, fine = power[..., (order > 1) & (order < 8)].mean(-1), power[..., order >= 8].mean(-1)
    means, unclipped = blocks.mean((2, 3)), blocks.max((2, 3)) < 0.9
    floor = blocks.min()
    unclipped &= (blocks == floor).sum((2, 3)) < 3  # some cameras cut the noise off at black
    points = []
    for color in range(3):
        sites = np.equal(capture.require_cfa().colors.ravel(), color)
        kept = unclipped & sites[:, None]
        mean, texture, noise = (
            each[kept if kept.sum() > 8 else sites].ravel() for each in (means, coarse, fine)
        )
        groups = np.array_split(np.argsort(mean), np.clip(len(mean) // 40, 1, BINS))
        signal, variance = np.array([_smoothest(mean[g], texture[g], noise[g]) for g in groups]).T
        points.append((signal, variance))
    return points


def fit_noise(points: Sequence[tuple[Floats, Floats]], iso: float | None) -> Noise:
    a, b = zip(*(fit_line(*each) for each in points), strict=True)
    return Noise(a, b, iso)


def noise_of(capture: Capture, measured: Sequence[Noise]) -> tuple[Noise, str]:
    """The noise, and where the figure is from."""
    iso = capture.metadata.iso
    if exact := [each for each in measured if each.iso == iso]:
        return exact[0], "the profile"
    if capture.noise:
        return capture.noise, "the DNG's NoiseProfile"
    known = sorted((each for each in measured if each.iso), key=lambda each: each.iso or 0)
    if iso and known:
        # Gain multiplies shot noise's variance once, and read noise's twice.
        speeds = np.array([each.iso for each in known], float)
        scaled = [
            (np.multiply(n.a, r), np.multiply(n.b, r * r))
            for n, r in zip(known, iso / speeds, strict=True)
        ]
        a, b = blend(np.log(iso), np.log(speeds), scaled)
        return Noise(tuple(a), tuple(b), iso), "the profile, scaled by ISO"
    if min(capture.size) < 2 * SIDE:
        return Noise((0, 0, 0), (0, 0, 0)), "nowhere: the picture is too small to measure"
    return fit_noise(photo_points(capture), iso), FROM_PICTURE
