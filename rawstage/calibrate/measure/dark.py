"""Master darks: black level, fixed pattern, read noise and hot pixels."""

import numpy as np

from rawstage.calibrate.frames import Frames
from rawstage.core.arrays import Floats
from rawstage.core.capture import Capture
from rawstage.core.records import Dark, Deferred
from rawstage.errors import CalibrationError, naming
from rawstage.isp.sensor.matching import same_setting
from rawstage.isp.sensor.planes import background, normalized, resized, site_pixels, sites, spread

# As shares of the range. An even offset may be a wrong black level; light is colored or uneven.
MAX_OFFSET, MAX_COLOR, MAX_UNEVENNESS = 0.08, 0.006, 0.04
HOT_SIGMAS, HOT_FLOOR = 8, 0.003
STRIKE_SIGMAS, STRIKE_FRAMES = 8, 4


def _check_dark(capture: Capture) -> None:
    planes = sites(normalized(capture))
    grid = (max(min(planes.shape[1] // 8, 48), 1), max(min(planes.shape[2] // 8, 48), 1))
    coarse = resized(planes.clip(None, 0.25), grid)
    levels, uneven = coarse.mean((1, 2)), np.ptp(coarse.mean(0))
    if levels.max() > MAX_OFFSET or np.ptp(levels) > MAX_COLOR or uneven > MAX_UNEVENNESS:
        raise CalibrationError(
            f"not dark: it averages {levels.max():.1%} of the range above black, and reaches "
            f"{coarse.max():.1%}; cap the lens and cover the viewfinder"
        )


class _Stack:
    """Running sums, so that memory does not grow with the number of frames."""

    def __init__(self, first: Capture) -> None:
        self.first, self.count, self.variances = first, 0, list[list[float]]()
        self.total, self.top = np.zeros(first.size, np.float32), first.pixels.astype(np.float32)

    def add(self, pixels: Floats) -> None:
        if self.count:
            # Against the mean so far, in which the fixed pattern cancels.
            difference = sites(pixels - self.total / self.count)
            self.variances.append([spread(d) ** 2 / (1 + 1 / self.count) for d in difference])
        self.total += pixels
        np.maximum(self.top, pixels, out=self.top)
        self.count += 1

    def dark(self) -> Dark:
        first, master = self.first, self.total / self.count
        noise = np.sqrt(np.mean(self.variances, 0)) if self.variances else None
        if noise is not None and self.count >= STRIKE_FRAMES:  # a cosmic ray is in one frame only
            others = (self.total - self.top) / (self.count - 1)
            master = np.where(self.top - others > STRIKE_SIGMAS * noise.max(), others, master)
        planes, span = sites(master), float(first.levels.white[0] - first.levels.black.mean())
        excess = planes - background(planes)
        hot = excess > max(HOT_SIGMAS * spread(excess), HOT_FLOOR * span)
        black = planes.mean((1, 2), float, where=~hot)
        return Dark(
            Deferred(lambda: master),
            first.size,
            first.pattern or "",
            first.metadata.iso,
            first.metadata.exposure_time,
            self.count,
            tuple(black.tolist()),
            None if noise is None else tuple(noise.tolist()),
            site_pixels(hot),
        )


def measure_darks(frames: Frames, least: int = 1) -> tuple[Dark, ...]:
    """One master for each ISO and exposure time among the frames."""
    stacks: list[_Stack] = []
    for path, capture in frames:
        with naming(path):
            _check_dark(capture)
        same = [each for each in stacks if same_setting(each.first.metadata, capture.metadata)]
        stacks += [] if same else [_Stack(capture)]
        (same or stacks)[-1].add(capture.pixels)
    for stack in stacks:
        if stack.count < least:
            shot = stack.first.metadata
            setting = f" at ISO {shot.iso or 0:g} and {shot.exposure_time or 0:.4g} s"
            raise CalibrationError(
                f"too few frames: {stack.count}{setting * (len(stacks) > 1)}; a dark needs {least} "
                "or more with the same ISO and exposure time"
            )
    return tuple(stack.dark() for stack in stacks)
