"""What has to be put right on one capture's mosaic, before it is demosaiced."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Gains, Integers
from rawstage.core.capture import Capture, GainMap
from rawstage.core.cfa import Cfa
from rawstage.core.records import Dark, Flat, Noise
from rawstage.core.stage import Stage
from rawstage.isp.sensor.aberration import LateralAberration, measure_aberration
from rawstage.isp.sensor.defects import Repair
from rawstage.isp.sensor.levels import Normalize, find_saturation
from rawstage.isp.sensor.matching import dark_mismatch, flat_mismatch, matching
from rawstage.isp.sensor.shading import Shade, flat_maps
from rawstage.options import Options
from rawstage.profiles.format import Profile
from rawstage.runtime.driver import Rendering

LEAST_SATURATION = 0.3  # a profile's figure below this is of another sensor mode


class Masters(NamedTuple):
    darks: tuple[Dark, ...] = ()
    flats: tuple[Flat, ...] = ()


NO_MASTERS = Masters()


@dataclass(frozen=True)
class Corrections:
    capture: Capture
    saturation: float  # the share of the range at which the sensor clips
    dark: Dark | None
    gain_maps: tuple[GainMap, ...]
    bad_pixels: Integers  # [n, 2]: row, column
    find_hot_pixels: bool
    denoises: bool  # a later stage then needs to know how much the gain maps lifted the noise
    aberration: Floats | None = None  # as `measure_aberration` gives it
    notes: tuple[str, ...] = ()

    @cached_property
    def leveling(self) -> tuple[Stage, ...]:
        """From counts to even, linear light."""
        cfa = self.capture.cfa
        dark = self.dark.master.load() if self.dark else None
        normalize = Normalize(self.capture.levels, cfa, self.saturation, dark)
        if not self.gain_maps:
            return (normalize,)
        return normalize, Shade(self.gain_maps, cfa, remember=self.denoises)

    def repairing(self) -> tuple[Stage, ...]:
        if self.capture.cfa and (len(self.bad_pixels) or self.find_hot_pixels):
            return (Repair(self.bad_pixels, self.find_hot_pixels),)
        return ()

    def registering(self, shot_gains: Gains) -> tuple[Stage, ...]:
        """Brings red and blue into register with green."""
        if self.aberration is None:
            return ()
        capture = self.capture
        return (
            LateralAberration(self.aberration, capture.require_cfa(), shot_gains, capture.size),
        )

    def headroom(self) -> float:
        """How far past white the gain maps can lift a value."""
        if not self.gain_maps:
            return 1.0
        channels = len(self.capture.levels.white)
        return max(Shade(self.gain_maps, self.capture.cfa).peak(self.capture.size, channels), 1.0)


def _saturation(capture: Capture, options: Options, measured: Sequence[Noise]) -> float:
    if capture.cfa is None or options.white is not None:
        return 1.0
    black = capture.levels.black.mean()
    span = capture.levels.white[0] - black
    for noise in measured:
        if noise.saturation and noise.iso == capture.metadata.iso:
            return float(np.clip((noise.saturation - black) / span, LEAST_SATURATION, 1))
    return find_saturation(capture.pixels, capture.levels)


def _gain_maps(capture: Capture, options: Options, flat: Flat | None) -> tuple[GainMap, ...]:
    if flat:  # it has measured all the shading, so the file's own maps would correct it twice
        return tuple(flat_maps(flat))
    return () if options.measure else capture.gain_maps


def _bad_pixels(
    capture: Capture, options: Options, dark: Dark | None, flat: Flat | None
) -> Integers:
    listed: list[Integers] = [np.zeros((0, 2), int)]
    if not options.measure:
        listed.append(capture.bad_pixels)
    if dark:
        listed.append(dark.hot)
    if flat:
        listed.append(flat.dead)
    return np.concatenate(listed)


def _with_aberration(corrections: Corrections, cfa: Cfa) -> Corrections:
    terms = measure_aberration(Rendering(corrections.capture.pixels, corrections.leveling), cfa)
    red, blue = -terms.sum(1)
    note = f"moved red by {red:+.1f} and blue by {blue:+.1f} pixels in the corners"
    return replace(corrections, aberration=terms, notes=(*corrections.notes, note))


def corrections_for(
    capture: Capture, options: Options, profile: Profile, given: Masters
) -> Corrections:
    """Masters that are `given` take the place of the profile's."""
    darks, flats = given
    if not options.measure or options.profile is not None:
        darks = darks or profile.darks
        flats = flats or profile.flats
    dark, dark_notes = matching(darks, capture, dark_mismatch)
    flat, flat_notes = matching(flats, capture, flat_mismatch)
    notes = [*dark_notes, *flat_notes]
    needs_mosaic = options.denoise or options.fix_hot_pixels or options.fix_chromatic_aberration
    if capture.cfa is None and needs_mosaic:
        notes.append("denoising and the fixes for pixels and fringes need a Bayer mosaic")
    corrections = Corrections(
        capture,
        saturation=_saturation(capture, options, profile.noise),
        dark=dark,
        gain_maps=_gain_maps(capture, options, flat),
        bad_pixels=_bad_pixels(capture, options, dark, flat),
        find_hot_pixels=options.fix_hot_pixels,
        denoises=options.denoise > 0,
        notes=tuple(notes),
    )
    if capture.cfa and options.fix_chromatic_aberration:
        return _with_aberration(corrections, capture.cfa)
    return corrections
