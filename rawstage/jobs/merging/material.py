"""What merging needs of a burst, whether its frames are RAW files or finished pictures."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from rawstage.core.arrays import Bytes, Floats
from rawstage.core.capture import MAX_PIXELS, check_megapixels
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import Patch, Stage
from rawstage.jobs.merging.prior import load_recognizer
from rawstage.jobs.merging.reading import Reader
from rawstage.multiframe.burst import Burst, Exposure, Frames, Shot, Shots, Weights
from rawstage.multiframe.consensus import FEWEST_VOTERS, MOST_VOTERS, Consensus
from rawstage.multiframe.formation import Optics
from rawstage.multiframe.fusion import Fuse
from rawstage.multiframe.handheld import align_burst
from rawstage.multiframe.limits import warning
from rawstage.multiframe.night import align_night
from rawstage.multiframe.recognition import NOTE
from rawstage.multiframe.stacking import BurstStack, Vote, nearest
from rawstage.options import MergeOptions
from rawstage.runtime import threads

OUTPUT_SUFFIXES = (".tif", ".tiff", ".jpg", ".jpeg")
MAX_RESULT_PIXELS = 4 * MAX_PIXELS
FRAMES_SHARE = 0.8  # of the progress: registering and stacking them
# Frames whose samples correct the stack, and so are held in memory. At a scale of 1 that gains
# little, and nothing on the mean of more frames than this.
MAX_FUSED, MAX_FUSED_UNENLARGED = 64, 16
BAND_ROWS = 32  # even, and few enough to stay in the cache


class FrameReport(TypedDict, total=False):
    name: str
    left_out: str  # why; such a frame has none of the rest
    shift: tuple[float, float]  # of its middle onto the first frame's, in pixels right and down
    rotation: float  # onto the first frame, in degrees clockwise
    gain: float  # that brings it to the first frame's exposure
    weight: float  # its share of the result


def most_fused(options: MergeOptions) -> int:
    return MAX_FUSED if options.scale > 1 else MAX_FUSED_UNENLARGED


def aligned(
    reader: Reader[Any], shots: Shots, tick: Callable[[], None], noise_guessed: bool
) -> Burst:
    frames = Frames(shots, len(reader.frames), reader.can_read)
    burst = align_night(frames, tick) or align_burst(frames, tick, noise_guessed)
    return replace(burst, left_out=dict(sorted((burst.left_out | reader.left_out).items())))


class Counter(Stage):
    """Reports progress in percent: first of the work on each frame, then of the blocks made."""

    def __init__(self, progress: Callable[[int, int], None] | None, frames: int) -> None:
        self.progress = progress
        self.frames = frames
        self.pixels = 1
        self.before = 0.0
        self.made = 0
        self.lock = threading.Lock()

    def _report(self) -> None:
        if self.progress:
            made = min(self.made / self.pixels, 1)
            self.progress(round(100 * (self.before + (1 - self.before) * made)), 100)

    def tick(self) -> None:
        """A frame has been registered, or stacked."""
        self.before = min(self.before + FRAMES_SHARE / (2 * self.frames), FRAMES_SHARE)
        self._report()

    def size(self, size: Size) -> Size:
        self.pixels = size[0] * size[1]
        return size

    def apply(self, patch: Patch, region: Region) -> Patch:
        with self.lock:
            self.made += region.size[0] * region.size[1]
            self._report()
        return patch


@dataclass(frozen=True)
class Material:
    """A registered burst."""

    burst: Burst
    shots: Shots
    names: list[str]  # of all the frames given
    blur: float
    deviation: float  # of the noise, as a share of the range that the picture's contrast lives in
    linear: bool  # whether the values are light, or a picture's codes
    weights: dict[int, float] = field(default_factory=dict)  # of each frame, once it is stacked

    @property
    def notes(self) -> list[str]:
        left_out = (f"left out {self.names[n]}: {why}" for n, why in self.burst.left_out.items())
        return [*left_out, *self.burst.notes]

    def reports(self) -> list[FrameReport]:
        reports = [FrameReport(name=name) for name in self.names]
        for index, why in self.burst.left_out.items():
            reports[index]["left_out"] = why
        total = sum(self.weights.values())
        for each, (down, right) in zip(self.burst.exposures, self.burst.shifts(), strict=True):
            (a, b), (c, d) = each.motion.linear
            reports[each.index] |= {
                "shift": (round(float(right), 2), round(float(down), 2)),
                "rotation": round(float(np.degrees(np.arctan2(b - c, a + d))), 2),
                "gain": each.gain,
                "weight": self.weights[each.index] / total,
            }
        return reports

    def result_size(self, scale: float) -> Size:
        rows, columns = self.burst.exposures[0].motion.size
        size = (round(rows * scale), round(columns * scale))
        check_megapixels(size, MAX_RESULT_PIXELS)
        return size

    def _consensus(self, star_width: float) -> Consensus:
        """Of the first frame, which covers the whole result, and others from all of the night."""
        first, *others = self.burst.exposures
        voters = int(np.clip(len(others) // 2, FEWEST_VOTERS, MOST_VOTERS))
        consensus = Consensus(first.motion.size, star_width, voters)
        parts = np.array_split(np.arange(len(others)), min(voters - 1, len(others)))
        clearest = (min((others[n] for n in part), key=lambda each: each.gain) for part in parts)
        for voter in (first, *clearest):
            exposure, shot = voter.opened(self.shots(voter.index))
            deque(shot.through([*shot.quick_demosaic, Vote(consensus, exposure)], 1).bands(), 0)
        consensus.close()
        return consensus

    def _fused(self, options: MergeOptions) -> int:
        """How many frames' samples correct the stack. A plain mean is best for photometry."""
        count = len(self.burst.exposures)
        if options.scale > 1 or options.prior:
            return min(count, MAX_FUSED) if count > 1 or options.prior else 0
        return count if 1 < count <= MAX_FUSED_UNENLARGED and not self.burst.star_width else 0

    def stacked(
        self,
        options: MergeOptions,
        gains: Floats,
        tick: Callable[[], None],
        demosaic: Callable[[Exposure], Sequence[Stage]] = lambda _: (),
    ) -> tuple[BurstStack, list[Stage], list[str]]:
        """The stack, the stages that correct it at the result's size, and notes."""
        exposures = self.burst.exposures
        size = exposures[0].motion.size
        optics = Optics(options.scale, self.blur)
        fused = self._fused(options)
        recognizer = None
        if options.prior is None:
            notes = warning(optics, self.burst.shifts()[:MAX_FUSED], self.deviation)
        else:
            recognizer = load_recognizer(Path(options.prior), optics, len(exposures), self.linear)
            recognizer.check_fits(size, options.scale)
            notes = [NOTE]

        star_width = self.burst.star_width
        consensus = self._consensus(star_width) if star_width else None
        stack = BurstStack(exposures[0], len(gains), consensus)
        frames: list[tuple[Exposure, Shot]] = []
        weights = np.empty(size, np.float32)
        for each in exposures:
            exposure, shot = each.opened(self.shots(each.index))
            stack.add(exposure, shot, demosaic(each), weights)
            self.weights[each.index] = float(weights.mean())
            if len(frames) < fused:
                if consensus:
                    exposure = _without_outliers(exposure, weights, options.threads)
                frames.append((exposure, shot))
            tick()
        stack.consensus = consensus = None
        if not (star_width or exposures[0].darkest):
            stack.fill_holes()
        result_size = self.result_size(options.scale)
        undone = self.blur if self.linear and options.prior is None else 0
        optics = replace(optics, blur=self.blur - undone)
        fuse = (
            [Fuse(stack, frames, optics, gains, result_size, recognizer, undone)] if frames else []
        )
        return stack, [*fuse], [*self.notes, *notes]


def _without_outliers(exposure: Exposure, weights: Floats, count: int | None) -> Exposure:
    """With weights of its own, from those that it had in the stack."""
    everywhere = whole(weights.shape)
    least = weights.mean() / 100
    flow = exposure.motion.forward

    def kept_in(band: Region) -> Bytes:
        places = np.ascontiguousarray(flow.places(band)[:, ::2, ::2])
        return (nearest(weights[None], everywhere, places)[0] > least) * np.uint8(255)

    bands = everywhere.blocks(weights.shape, (BAND_ROWS, weights.shape[1]))
    kept = np.vstack(list(threads.pool(count).map(kept_in, bands)))
    return replace(exposure, weights=Weights.of(kept))
