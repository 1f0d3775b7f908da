"""Master flats: vignetting, color shading, dead pixels and green imbalance."""

from collections.abc import Sequence

import numpy as np

from rawstage.calibrate.frames import Frames
from rawstage.core.arrays import Floats
from rawstage.core.capture import Capture
from rawstage.core.records import Dark, Flat
from rawstage.errors import CalibrationError, naming
from rawstage.isp.sensor.matching import dark_mismatch, matching, same_optics
from rawstage.isp.sensor.planes import background, normalized, resized, site_pixels, sites, spread

MIN_LEVEL, MAX_CLIPPED, MAX_TEXTURE, MAX_GAIN = 0.01, 0.01, 0.05, 16
DEAD_SIGMAS, DEAD_SHARE = 7, 0.2
MASTER_NOISE, MAX_BINS = 0.002, 512  # bins grow until a gain is about this steady


def _middle(planes: Floats) -> Floats:
    rows, columns = planes.shape[1:]
    down, across = rows * 19 // 40, columns * 19 // 40
    return planes[:, down : rows - down, across : columns - across].mean((1, 2), float)


def _check_flat(planes: Floats) -> None:
    grid = [max(min(side // 4, 32), 3) for side in planes.shape[1:]]
    coarse = resized(planes, (grid[0], grid[1])).mean(0)
    if (level := _middle(planes).min()) < MIN_LEVEL:
        raise CalibrationError(f"too dark for a flat: its weakest color is at {level:.1%} of white")
    if (clipped := np.mean(planes > 0.97)) > MAX_CLIPPED:
        raise CalibrationError(f"too bright for a flat: {clipped:.0%} of it is clipped")
    bends = np.abs(np.diff(coarse, 2, 0))[:, 1:-1] + np.abs(np.diff(coarse, 2, 1))[1:-1]
    if np.quantile(bends / coarse[1:-1, 1:-1].clip(1e-4), 0.8) > MAX_TEXTURE + 4 / min(grid) ** 2:
        raise CalibrationError("not a flat: it shows a scene, where an even light is needed")


def _flat(first: Capture, planes: Floats, count: int) -> Flat:
    smooth = background(planes, 4).clip(1e-6)
    departure = planes / smooth - 1
    noise = spread(departure)
    dead = np.abs(departure) > np.maximum(
        DEAD_SIGMAS * noise * np.sqrt(smooth.mean() / smooth), DEAD_SHARE
    )
    planes = np.where(dead, smooth, planes)
    side = max(
        min(noise / MASTER_NOISE, min(planes.shape[1:]) / 24), max(planes.shape) / MAX_BINS, 2
    )
    rows, columns = (max(int(n / side), 1) for n in planes.shape[1:])
    middle, greens = _middle(planes), np.equal(first.require_cfa().colors.ravel(), 1)
    middle[greens] = middle[greens].mean()  # so that the gains also make the two greens equal
    gains = middle[:, None, None] / resized(planes, (rows, columns)).clip(1e-6)
    means, shot = planes[greens].mean((1, 2), float), first.metadata
    return Flat(
        gains.clip(1 / MAX_GAIN, MAX_GAIN).astype(np.float32),
        first.size,
        first.pattern or "",
        shot.lens,
        shot.aperture,
        shot.focal_length,
        count,
        float(means[0] / means[1] - 1),
        site_pixels(dead),
    )


def measure_flats(frames: Frames, darks: Sequence[Dark] = ()) -> tuple[Flat, ...]:
    """One master for each lens setting among the frames. A dark that fits is subtracted first."""
    groups: list[tuple[Capture, Floats, int]] = []
    for path, capture in frames:
        dark = matching(darks, capture, dark_mismatch)[0]
        planes = sites(normalized(capture, dark.master.load() if dark else None))
        with naming(path):
            _check_flat(planes)
        for index, (first, total, count) in enumerate(groups):
            if same_optics(first.metadata, capture.metadata):
                groups[index] = (first, total + planes, count + 1)
                break
        else:
            groups.append((capture, planes, 1))
    return tuple(_flat(first, total / count, count) for first, total, count in groups)
