"""What the pipeline works out about one capture before any stage runs."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from rawstage.capture import Capture, GainMap
from rawstage.color.balance import camera_gains, chosen_gains
from rawstage.color.camera import CameraColor, Light
from rawstage.options import Options
from rawstage.profile import library
from rawstage.profile.records import Chart, Dark, Flat
from rawstage.regions import Image, Size, Stage
from rawstage.sensor.levels import Normalize, find_saturation
from rawstage.sensor.matching import dark_mismatch, flat_mismatch, matching
from rawstage.sensor.shading import Shade, flat_maps
from rawstage.survey import Survey


def _charted(color: CameraColor, charts: tuple[Chart, ...]) -> CameraColor:
    """The measured matrices in place of the file's."""
    lights = [Light.balanced_by(np.array(c.gains), c.to_srgb, c.kelvin) for c in charts]
    return replace(color, lights=tuple(sorted(lights, key=lambda light: light.kelvin)))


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
        self.color = _charted(capture.color, profile.charts) if profile.charts else capture.color
        # One chart knows one light only; the file's matrices say more about the others.
        self.whites = (
            capture.color if len(profile.charts) < 2 and capture.color.lights else self.color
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
    def shot_gains(self) -> Image:
        gains, note = camera_gains(self.whites, self.survey)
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
            tuple(self.shot_gains) if choice == "camera" else choice, self.whites, self.survey
        )

    @cached_property
    def to_srgb(self) -> Image:
        if not self.color.lights:
            self.notes.append("no color matrix: taking the camera's primaries for sRGB's")
        return self.color.to_srgb(
            self.shot_gains if self.options.white_balance == "none" else self.gains
        )
