"""What the pipeline works out about one capture before any stage runs."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from rawstage.capture import Capture, GainMap
from rawstage.color.balance import camera_gains, chosen_gains
from rawstage.color.camera import Light, blend
from rawstage.options import Options
from rawstage.profile import library
from rawstage.profile.records import Chart, Dark, Flat, Noise, warmth
from rawstage.regions import Image, Size, Stage
from rawstage.sensor.levels import Normalize, find_saturation
from rawstage.sensor.matching import dark_mismatch, flat_mismatch, matching
from rawstage.sensor.noise import noise_of
from rawstage.sensor.shading import Shade, flat_maps
from rawstage.survey import Survey


def _charted(charts: tuple[Chart, ...], gains: Image) -> Image:
    """The matrix for these gains, between those of the two nearest lights."""
    ordered = sorted(charts, key=lambda each: each.warmth)
    return blend(
        warmth(gains), [each.warmth for each in ordered], [each.to_srgb for each in ordered]
    )


class Frame:
    """`darks` and `flats` are those given directly; they replace the profile's."""

    def __init__(
        self,
        capture: Capture,
        options: Options,
        darks: tuple[Dark, ...] = (),
        flats: tuple[Flat, ...] = (),
    ) -> None:
        self.capture, self.options = capture, options
        self.scale: float = options.upscale
        self.chosen = library.choose(capture.metadata.camera, options.profile)
        profile = self.chosen.profile
        if not options.measure or options.profile is not None:
            darks, flats = darks or profile.darks, flats or profile.flats
        self.dark, dark_notes = matching(darks, capture, dark_mismatch)
        self.flat, flat_notes = matching(flats, capture, flat_mismatch)
        self.notes = [*capture.notes, *self.chosen.notes, *dark_notes, *flat_notes]
        self.color, self.charts = capture.color, profile.charts
        if self.charts and not self.color.lights:  # the coolest light stands in for daylight
            chart = min(self.charts, key=lambda each: each.warmth)
            self.color = replace(
                self.color, lights=(Light.balanced_by(np.array(chart.gains), chart.to_srgb),)
            )

    def enlarged(self, size: Size) -> Size:
        return round(size[0] * self.scale), round(size[1] * self.scale)

    @property
    def gain_maps(self) -> list[GainMap]:
        """A flat has measured all the shading, so the file's own maps would correct it twice."""
        if self.flat:
            return flat_maps(self.flat)
        return [] if self.options.measure else list(self.capture.gain_maps)

    @property
    def bad_pixels(self) -> Image:
        listed = [self.capture.bad_pixels[: 0 if self.options.measure else None]]
        listed += [self.dark.hot] if self.dark else []
        return np.concatenate([*listed, self.flat.dead] if self.flat else listed)

    @cached_property
    def saturation(self) -> float:
        levels, iso = self.capture.levels, self.capture.metadata.iso
        if self.capture.pattern is None or self.options.white is not None:
            return 1.0
        for noise in self.chosen.profile.noise:
            if noise.saturation and noise.iso == iso:
                black = levels.black.mean()
                return float(
                    np.clip((noise.saturation - black) / (levels.white[0] - black), 0.3, 1)
                )
        return find_saturation(self.capture.pixels, levels)

    @cached_property
    def leveling(self) -> list[Stage]:
        """From counts to even, linear light."""
        capture, dark = self.capture, self.dark.master.load() if self.dark else None
        stages: list[Stage] = [Normalize(capture.levels, capture.pattern, self.saturation, dark)]
        if maps := self.gain_maps:
            stages.append(Shade(maps, capture.pattern, remember=self.options.denoise > 0))
        return stages

    @cached_property
    def survey(self) -> Survey:
        return Survey.of(self.capture.pixels, self.capture.pattern, self.leveling)

    @cached_property
    def noise(self) -> Noise:
        noise, origin = noise_of(self.capture, self.chosen.profile.noise)
        self.notes.append(f"noise level from {origin}")
        return noise

    @cached_property
    def shot_gains(self) -> Image:
        gains, note = camera_gains(self.color, self.survey)
        if note and self.options.white_balance == "camera" and not self.options.measure:
            self.notes.append(note)
        return gains

    @cached_property
    def inner_gains(self) -> Image:
        return self.survey.inner_gains(self.shot_gains)

    @cached_property
    def gains(self) -> Image:
        choice = self.options.white_balance
        return chosen_gains(
            tuple(self.shot_gains) if choice == "camera" else choice, self.color, self.survey
        )

    @cached_property
    def to_srgb(self) -> Image:
        if not self.color.lights:
            self.notes.append("no color matrix: taking the camera's primaries for sRGB's")
        gains = self.shot_gains if self.options.white_balance == "none" else self.gains
        return _charted(self.charts, gains) if self.charts else self.color.to_srgb(gains)
