"""A burst of RAW frames: read, merged as linear camera RGB, developed and written."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

import numpy as np

from rawstage.core.blur import Blur
from rawstage.core.capture import Capture
from rawstage.core.cfa import GREEN
from rawstage.core.identity import camera_name, same_camera
from rawstage.core.records import Noise
from rawstage.core.regions import Size
from rawstage.core.stage import Stage
from rawstage.errors import InputError
from rawstage.files import atomic
from rawstage.files.metadata import catalog, privacy
from rawstage.files.metadata.stamp import BURST, Stamp, stamped_notes
from rawstage.files.read.frames import Frame
from rawstage.files.read.sources import read_capture
from rawstage.files.write import fits
from rawstage.isp.color.balance import Scale
from rawstage.isp.denoise import Cleaning
from rawstage.isp.detail.luma import Conditions
from rawstage.isp.detail.restore import Restore
from rawstage.isp.geometry import Resize
from rawstage.isp.sensor import matching
from rawstage.isp.sensor.noise import FROM_PICTURE, noise_of
from rawstage.jobs.merging.material import OUTPUT_SUFFIXES, Counter, Material, aligned, most_fused
from rawstage.jobs.merging.reading import Reader, dimensions, unlike
from rawstage.jobs.output import write_output
from rawstage.jobs.preparation import plan_with_masters, with_measured_balance
from rawstage.multiframe.burst import Exposure, Shot
from rawstage.multiframe.recognition import NOTE
from rawstage.options import MergeOptions, Purpose
from rawstage.pipeline.detail_choice import DetailChoice, automatic_cleaning
from rawstage.pipeline.order import render, steps_for
from rawstage.pipeline.plan import Plan
from rawstage.runtime.driver import Rendering

CLEAN = 0.005  # with less noise than this in the stack, denoising gains nothing
DENOISING = 1.4  # for frames that are to be enlarged, over the share of noise that stays
COUNTED = 0.8  # of the frames, in effect, since not all have their full weight everywhere
WIDEST_LATER_BLUR = 1.6  # in the result's pixels
SPLIT_BLUR = 1.15  # left of a wider one; more would raise the grid that enlarging puts on edges
# Of a blur's variance. Told of no blur, enlarging keeps all the grain, for deblurring to raise.
MOST_LATER = 0.95
LEAST_MODELED_BLUR = 0.2  # in the frames' pixels; to fit the samples under less gains under 0.1 dB
FITS_OUTPUTS = (".fits", ".fit", ".fts")


class RawFrames:
    """Merged as linear camera RGB, and then developed as the first frame would be."""

    @staticmethod
    def check(options: MergeOptions, suffix: str) -> None:
        if suffix in FITS_OUTPUTS:
            fits.library()
        elif suffix not in (*OUTPUT_SUFFIXES, ".dng"):
            raise InputError("name the output .tif, .jpg, .dng or .fits")

    def __init__(self, frames: list[Frame], options: MergeOptions) -> None:
        self.options = options
        self.counter = Counter(options.progress, len(frames))
        self.frames = frames
        read = partial(read_capture, overrides=options.overrides)
        self.captures = Reader(frames, read, most_fused(options))
        self._start_from(self.captures.first())
        self.noises: dict[float | None, tuple[Noise, str]] = {}  # by ISO
        self.notes: dict[int, tuple[str, ...]] = {}  # on each frame's corrections
        self.plans = lru_cache(self.captures.room)(self._plan)
        guessed = self._noise(self.plan)[1] == FROM_PICTURE
        burst = aligned(self.captures, self._shot, self.counter.tick, guessed)
        if burst.exposures[0].index != self.first:
            self._start_from(burst.exposures[0].index)

        self.early_blur, self.later_blur = self._shared_blur()
        # The seeing differs from frame to frame, so no one blur fits the samples of stars.
        modeled = options.prior or (self.early_blur > LEAST_MODELED_BLUR and not burst.star_width)
        blur = self.early_blur if modeled else 0.0
        noise = burst.exposures[0].noise
        level = float(np.median(self.plan.statistics.colors[..., GREEN]).clip(0))
        deviation = np.sqrt((noise.a[GREEN] * level + noise.b[GREEN]) / (4 * level + 0.01))
        names = [frame.name for frame in frames]
        self.material = Material(burst, self._shot, names, blur, float(deviation), linear=True)

    def _start_from(self, index: int) -> None:
        capture = self.captures(index)
        self.first = index
        self.plan: Plan = plan_with_masters(capture, with_measured_balance(self.options, capture))

    def _shared_blur(self) -> tuple[float, Blur]:
        """The sigma to undo while enlarging and fusing, and the blur to undo in the fused picture.

        The model that deblurs does it better, but only up to some width in the result's pixels.
        """
        options = self.options
        profile = self.plan.profile.profile
        blur = self.plan.detail.undone_blur
        if profile.sharpness and not profile.blurs and options.blur is options.deblur is None:
            blur = Blur.gaussian(profile.sharpness.blur)  # measured before lenses were told apart
        split = options.scale > 1 and blur.middle * options.scale > WIDEST_LATER_BLUR
        most = 0 if options.prior else (SPLIT_BLUR if split else WIDEST_LATER_BLUR) / options.scale
        share = min(most / blur.middle, 1) ** 2 if blur.middle else 1
        share = min(share, MOST_LATER) if options.scale > 1 else share
        return blur.times(1 - share).middle, blur.times(share * options.scale**2)

    def _deblurring(self, size: Size) -> list[Stage]:
        if not self.later_blur.widths.any():
            return []
        exposures = self.material.burst.exposures
        # Enlarged noise is as strong as white noise of this variance, in the band that it fills.
        noise = exposures[0].noise.times(self.options.scale**2 / (COUNTED * len(exposures)))
        conditions = Conditions(self.plan.model_gains, noise, self.later_blur, size)
        return [Restore(self.plan.profile.model("deblur"), conditions)]

    def _plan(self, index: int) -> Plan:
        """The other frames are only ever developed as far as camera RGB, through the same lens."""
        if index == self.first:
            return self.plan
        plain = replace(self.options, linear=True, deblur=0, fix_chromatic_aberration=False)
        plan = plan_with_masters(self._capture(index), plain)
        self.notes[index] = plan.corrections.notes
        aberration = self.plan.corrections.aberration
        return replace(plan, corrections=replace(plan.corrections, aberration=aberration))

    def _noise(self, plan: Plan) -> tuple[Noise, str]:
        iso = plan.capture.metadata.iso
        if iso not in self.noises:
            self.noises[iso] = noise_of(plan.capture, self.plan.profile.profile.noise)
        return self.noises[iso]

    def _shot(self, index: int) -> Shot:
        plan = self.plans(index)
        steps = steps_for(replace(plan, detail=DetailChoice("fast")))
        samples = Rendering(plan.capture.pixels, steps.levels, threads=self.options.threads)
        brightness = float(np.abs(plan.statistics.colors).mean())
        return Shot(samples, self._noise(plan)[0], brightness, plan.capture.cfa, steps.demosaic)

    def _capture(self, index: int) -> Capture:
        frame, first = self.frames[index], self.frames[self.first]
        theirs, ours = self.captures(index), self.plan.capture
        if not same_camera(theirs.metadata.camera, ours.metadata.camera):
            names = [camera_name(each.metadata.camera) for each in (theirs, ours)]
            raise unlike(frame, "camera", names[0], first, names[1])
        if theirs.size != ours.size:
            raise unlike(frame, "size", dimensions(theirs.size), first, dimensions(ours.size))
        if theirs.cfa != ours.cfa:
            raise unlike(frame, "pattern", theirs.pattern, first, ours.pattern)
        filters = [each.metadata.rig.filter for each in (theirs, ours)]
        if all(filters) and matching.plain(filters[0]) != matching.plain(filters[1]):
            raise unlike(frame, "filter", filters[0], first, filters[1])
        return theirs

    def _demosaic(self, exposure: Exposure) -> Sequence[Stage]:
        exposures = self.material.burst.exposures
        detail = self.plan.detail
        left = len(exposures) ** -0.5  # of the noise, by averaging
        cleaning = detail.cleaning
        if self.options.denoise in (None, "auto") and cleaning.strength:
            cleaning = automatic_cleaning(detail.shown_noise * left)
        stars = self.material.burst.star_width  # which denoising would pale
        noisy = len(exposures) > 1 and left * self.material.deviation > CLEAN
        if noisy and self.options.scale > 1 and not (cleaning.strength or stars):
            # Enlarging takes noise for detail. The samples later restore what this takes away.
            cleaning = Cleaning(min(DENOISING * left, 1))
        own = replace(detail, noise=exposure.noise, cleaning=cleaning)
        return steps_for(replace(self.plans(exposure.index), detail=own)).demosaic

    def _output_options(self) -> MergeOptions:
        """Linear integers would lose one end of a bracket's range, so floats are the default."""
        options = self.options
        linear = options.purpose is not Purpose.PICTURE
        if linear and options.depth is None and self.material.burst.is_bracket:
            return replace(options, depth=32)
        return options

    def _output_plan(self, options: MergeOptions, notes: list[str]) -> Plan:
        """The first frame's, for a picture whose white is the darkest frame's."""
        plan = self.plan
        burst = self.material.burst
        capture = plan.capture
        if options.prior is not None:  # any viewer shows a caption
            metadata = replace(
                capture.metadata, tags=catalog.captioned(capture.metadata.tags, NOTE)
            )
            capture = replace(capture, metadata=metadata)
        look_choice = replace(
            plan.look_choice,
            exposure=plan.look_choice.exposure * burst.headroom,
            white=plan.look_choice.white * burst.headroom,
        )
        corrected = [note for each in burst.exposures for note in self.notes.get(each.index, ())]
        notes = [*plan.notes, *corrected, *notes]
        return replace(
            plan,
            capture=capture,
            options=options,
            look_choice=look_choice,
            scale=options.scale,
            notes=tuple(dict.fromkeys(notes)),
        )

    def write(self, target: Path) -> list[str]:
        options = self._output_options()
        size = self.material.result_size(options.scale)
        gains = self.plan.model_gains
        stack, fuse, notes = self.material.stacked(
            options, gains, self.counter.tick, self._demosaic
        )
        doubled: Literal[1, 2] = 2 if options.scale > 1 else 1
        guess = replace(self.plan, options=replace(options, upscale=doubled), scale=doubled)
        early = Blur.gaussian(self.early_blur)
        guess = replace(guess, detail=replace(guess.detail, blur=early, deblur=1))
        resize = Resize(guess.working_size, size)
        enlarging = [*steps_for(guess).restore, resize, *fuse, self.counter]
        enlarging += self._deblurring(size)
        to_white = Scale(np.full(3, 1 / self.material.burst.headroom))
        if options.purpose is not Purpose.MEASUREMENT:
            enlarging.append(to_white)
        plan = self._output_plan(options, notes)
        plan = replace(plan, merged=Rendering(stack.pixels, [to_white]))
        steps = steps_for(plan)._replace(levels=[stack], demosaic=[], restore=enlarging)
        rendering = replace(render(plan, steps), source=stack.pixels)
        if target.suffix.lower() in FITS_OUTPUTS:
            self._write_fits(plan, rendering, target)
        else:
            write_output(plan, options, target, Stamp(BURST, ""), options.overwrite, rendering)
        return list(plan.notes)

    def _write_fits(self, plan: Plan, rendering: Rendering, target: Path) -> None:
        options = self.options
        metadata = plan.capture.metadata
        pixels = rendering.array()
        if plan.capture.is_monochrome:
            pixels = pixels[..., GREEN, None]
        notes = (
            "" if options.no_personal_data else stamped_notes(plan.notes, metadata.camera.serial)
        )
        tags = privacy.published(metadata.tags, options)
        frames = len(self.material.burst.exposures)
        with atomic.writing(target, options.overwrite) as file:
            fits.write_fits(file, pixels, tags, Stamp(BURST, "", notes), frames)
