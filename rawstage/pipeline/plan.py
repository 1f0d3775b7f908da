"""All that is decided about one picture before any stage runs."""

import math
from dataclasses import dataclass, replace

from rawstage.core.arrays import Gains
from rawstage.core.capture import Capture
from rawstage.core.records import Noise
from rawstage.core.regions import Region, Size
from rawstage.isp.geometry import Extent, squared
from rawstage.isp.statistics import Statistics
from rawstage.options import MergeOptions, Options, Purpose
from rawstage.parsing import noise_terms
from rawstage.pipeline.coloring import Coloring, coloring_for
from rawstage.pipeline.corrections import Corrections, corrections_for
from rawstage.pipeline.detail_choice import DetailChoice, choose_detail
from rawstage.pipeline.lenses import LensFix, lens_fix_for
from rawstage.pipeline.look_choice import LookChoice, baseline_gain, choose_look
from rawstage.pipeline.masters import NO_MASTERS, Masters
from rawstage.pipeline.treatments import (
    SLIGHT_BLUR,
    SMALL_FROM,
    halves,
    reduction_for,
    treatments_for,
)
from rawstage.pipeline.vetting import Trial, vetted
from rawstage.profiles import library
from rawstage.profiles.library import Chosen
from rawstage.runtime.driver import Rendering


def _scaled(size: Size, scale: float) -> Size:
    return round(size[0] * scale), round(size[1] * scale)


@dataclass(frozen=True)
class Plan:
    """For a variant, use `dataclasses.replace`."""

    capture: Capture
    options: Options
    profile: Chosen
    corrections: Corrections
    lens: LensFix
    statistics: Statistics  # of the leveled capture, before balance
    coloring: Coloring
    look_choice: LookChoice
    model_gains: Gains  # bring the light to the balance and scale that the models were trained at
    detail: DetailChoice
    scale: float  # of the result over the capture
    notes: tuple[str, ...]  # for the user: fallbacks, and what was done unasked
    merged: Rendering | None = None  # a burst's camera RGB, to be shown in place of the capture
    halved: bool = False  # whether the result is so small that the work is done at half the size

    @property
    def exposure(self) -> float:
        return self.look_choice.exposure

    @property
    def stops(self) -> float:
        """The exposure, as the option would give it."""
        return math.log2(self.exposure / baseline_gain(self.capture, self.options))

    @property
    def working_scale(self) -> float:
        """Of the picture between restoring and framing, over the capture."""
        return self.scale / 2 if self.halved else self.scale

    @property
    def working_size(self) -> Size:
        rows, columns = self.capture.size
        return (rows // 2, columns // 2) if self.halved else _scaled((rows, columns), self.scale)

    @property
    def working_extent(self) -> Extent:
        """What the capture spans of that size. Halving leaves out an odd row or column."""
        rows, columns = self.capture.size
        return (rows / 2, columns / 2) if self.halved else self.working_size

    @property
    def deblurs_by_shrinking(self) -> bool:
        """Whether the result shows so little of the blur that a linear filter undoes it."""
        reduction = reduction_for(self.capture, self.options)
        return reduction >= SMALL_FROM and self.detail.undone_blur.middle < SLIGHT_BLUR * reduction

    @property
    def flip(self) -> int:
        """How the picture is to be turned, in the end or by an editor."""
        return self.capture.flip if self.options.orientation == "camera" else 0

    @property
    def square_size(self) -> Size:
        """Of the enlarged picture, with square pixels unless it is for measuring."""
        aspect = 1 if self.options.purpose is Purpose.MEASUREMENT else self.capture.pixel_aspect
        return _scaled(squared(self.capture.size, aspect), self.scale)

    @property
    def camera_crop(self) -> Region | None:
        """The frame of the camera's own JPEG, within `square_size`."""
        crop = self.capture.crop
        return None if crop is None else crop.scaled(self.capture.size, self.square_size)


def _with_given_noise(capture: Capture, options: Options) -> Capture:
    if options.noise is None:
        return capture
    deblur, denoise, _ = treatments_for(capture, options)
    if not (deblur or denoise or options.fix_hot_pixels or isinstance(options, MergeOptions)):
        return capture.noting("noise has no effect without denoise")
    noise = Noise.uniform(*noise_terms(options.noise)).after(1 / capture.levels.span)
    return replace(capture, noise=noise, noise_is_given=True)


def plan_for(capture: Capture, options: Options, masters: Masters = NO_MASTERS) -> Plan:
    capture = _with_given_noise(capture, options)
    chosen = library.choose(capture.metadata.camera, options.profile)
    corrections = corrections_for(capture, options, chosen.profile, masters)
    lens, corrections = lens_fix_for(capture, options, chosen.profile.lenses, corrections)
    statistics = Statistics.of(capture.pixels, capture.cfa, corrections.leveling)
    coloring = coloring_for(capture, options, chosen.profile.charts, statistics)
    look_choice = choose_look(capture, options, statistics, coloring, corrections.saturation)
    coloring = replace(coloring, gains=coloring.gains * look_choice.balance)
    model_gains = statistics.model_gains(coloring.shot_gains)
    shown_gains = look_choice.shown(coloring.gains)
    detail = choose_detail(options, chosen, corrections, statistics, model_gains, shown_gains)

    notes = [
        *capture.notes,
        *capture.metadata.notes,
        *chosen.notes,
        *corrections.notes,
        *lens.notes,
        *detail.notes,
    ]
    if options.crop and capture.crop is None:
        notes.append("the file names no crop")
    notes += [*coloring.notes, *look_choice.notes]
    trial = Trial(corrections, model_gains, detail.removed_noise, coloring.to_srgb)
    chosen, vetting_notes = vetted(chosen, detail.quality, trial)
    return Plan(
        capture=capture,
        options=options,
        profile=chosen,
        corrections=corrections,
        lens=lens,
        statistics=statistics,
        coloring=coloring,
        look_choice=look_choice,
        model_gains=model_gains,
        detail=detail,
        scale=options.upscale,
        halved=halves(capture, options),
        notes=(*notes, *vetting_notes),
    )
