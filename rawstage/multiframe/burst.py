"""Registers a burst on its first frame, and leaves out the frames that cannot help."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xxhash
from scipy import ndimage

from rawstage.core.arrays import Floats
from rawstage.core.cfa import Cfa
from rawstage.core.records import Noise
from rawstage.core.regions import Region, Size
from rawstage.core.stage import Patch, Stage
from rawstage.multiframe.fusion import Exposure
from rawstage.multiframe.registration import Motion, fit, pyramid, register, tones
from rawstage.runtime import threads
from rawstage.runtime.driver import Rendering

MIN_LIKENESS, MIN_TRUST, MIN_SHARPNESS = 0.6, 0.15, 0.88
OVERVIEW_GAIN = 2.0  # allows for the frames' differences understating their noise
LARGE = 2_000_000  # pictures with more pixels are registered at half size, as mosaics always are


@dataclass(frozen=True)
class Shot:
    path: Path
    values: Rendering  # linear light for a mosaic; a picture's own codes, from 0 to 1
    cfa: Cfa | None = None


class _Halve(Stage):
    """Each color of a mosaic, or of a picture, smoothed onto the centers of 2×2 cells."""

    def __init__(self, cfa: Cfa | None) -> None:
        self.colors = cfa and np.reshape(cfa.colors.ravel(), (2, 2))

    def size(self, size: Size) -> Size:
        return size[0] // 2, size[1] // 2

    def needs(self, region: Region) -> Region:
        return Region(*(2 * edge for edge in region)).grown(2)

    def apply(self, patch: Patch, region: Region) -> Patch:
        planes = patch.values
        if self.colors is not None:
            planes = np.zeros((3, *patch.region.size), np.float32)
            for (y, x), color in np.ndenumerate(self.colors):
                planes[color, y::2, x::2] = patch.values[0, y::2, x::2] * (2 if color == 1 else 4)
        for _ in range(2):
            outer, middle = (
                planes[:, :-5:2] + planes[:, 5::2],
                planes[:, 1:-4:2] + planes[:, 4:-1:2],
            )
            planes = (
                (outer + 5 * middle + 10 * (planes[:, 2:-3:2] + planes[:, 3:-2:2])) / 32
            ).swapaxes(1, 2)
        return Patch(region, np.ascontiguousarray(planes))


def picture_noise(picture: Floats) -> Noise:
    """From the quietest tenth of a [rows, columns, channels] picture's finest detail."""
    part = picture.mean(-1, np.float32)
    detail = ndimage.uniform_filter((np.diff(np.diff(part, 2, 0), 2, 1) / 6) ** 2, 7)
    variance = float(np.quantile(detail, 0.1)) * 1.5 if detail.size > 4000 else 0.0
    return Noise((0, 0, 0), (variance + (0.4 / 255) ** 2,) * 3)


@dataclass
class Burst:
    exposures: list[Exposure]
    notes: list[str] = field(default_factory=list)
    noise_shares: list[float] = field(default_factory=list)  # variance seen, over that expected

    def checked(self, estimate: Noise) -> Noise:
        """Texture inflates an estimate from one picture. The frames' differences have none."""
        share = min(OVERVIEW_GAIN * float(np.median(self.noise_shares or [1])), 1)
        return Noise(tuple(np.multiply(estimate.a, share)), tuple(np.multiply(estimate.b, share)))

    def shifts(self) -> Floats:
        """[frames, 2]: how far each frame's center lies from the first one's."""
        middle = [np.array([side / 2], np.float32) for side in self.exposures[0].motion.size]
        return np.array(
            [np.subtract(each.motion(*middle), middle)[:, 0] for each in self.exposures]
        )


def _overview(shot: Shot, halved: bool) -> Floats:
    values, stages = shot.values, [_Halve(shot.cfa)] * halved
    channels = 3 if shot.cfa else values.channels
    small = Rendering(
        values.source, [*values.stages, *stages], threads=values.threads, channels=channels
    )
    return np.ascontiguousarray(small.array().transpose(2, 0, 1))


def align_burst(shots: Sequence[Shot], noise: Noise, tick: Callable[[float], None]) -> Burst:
    first, *others = shots
    size = (first.values.shape[0], first.values.shape[1])
    burst = Burst([Exposure(first.values, first.cfa, Motion.none(size))])
    halved = first.cfa is not None or size[0] * size[1] > LARGE
    if not others:
        return burst
    reference = _overview(first, halved)
    levels, mean = (
        pyramid(tones(reference.mean(0))),
        max(float(np.median(reference[:, ::8, ::8])), 0),
    )
    deviation = np.sqrt((max(noise.a) * mean + max(noise.b)) / (4 * (mean + 0.002))) * (
        0.8 if halved else 1
    )

    def align(shot: Shot, colors: Floats) -> Exposure | str:
        rough = reference.mean() / max(colors.mean(), 1e-6)
        motion = register(levels, pyramid(tones(colors.mean(0) * rough)))
        found = fit(reference, colors, motion, float(deviation))
        if found.likeness < MIN_LIKENESS:
            return "it shows another scene"
        if found.sharpness < MIN_SHARPNESS:
            return "it is blurred"
        if found.trust.mean() < 255 * MIN_TRUST:
            return "too little of it fits the first frame"
        burst.noise_shares.append((found.noise / (deviation + 1e-9)) ** 2)
        return Exposure(shot.values, shot.cfa, motion.resized(size), found.gain, found.trust)

    seen, at_once = (
        {xxhash.xxh3_64_digest(reference.data)},
        min(first.values.threads or threads.available(), 4),
    )
    for start in range(0, len(others), at_once):
        tasks = []
        for shot in others[start : start + at_once]:
            digest = xxhash.xxh3_64_digest((colors := _overview(shot, halved)).data)
            tasks.append((shot, None if digest in seen else colors))
            seen.add(digest)
        pool = threads.pool(first.values.threads)
        futures = [
            (shot, None if colors is None else pool.submit(align, shot, colors))
            for shot, colors in tasks
        ]
        for shot, future in futures:
            outcome = future.result() if future else "it is a copy of another frame"
            if isinstance(outcome, str):
                burst.notes.append(f"left out {shot.path.name}: {outcome}")
            else:
                burst.exposures.append(outcome)
            tick(1 / len(others))
    return burst
