"""Chooses the models that demosaic and denoise a pattern, and makes their stages."""

import functools

from rawstage.core.arrays import Gains
from rawstage.core.cfa import GREEN, Cfa
from rawstage.core.records import Noise
from rawstage.core.stage import Stage
from rawstage.errors import InputError
from rawstage.inference.cells import BAYER, QUAD, XTRANS, Cell
from rawstage.isp.cut_noise import Uncut, cut_level
from rawstage.isp.demosaic import Demosaic, Gray
from rawstage.isp.denoise import NO_CLEANING, Cleaning, Denoise, DenoiseRgb, Partly
from rawstage.isp.linearized import Linearized
from rawstage.isp.noise_floor import NoiseFloor
from rawstage.isp.smoothness import Smooth
from rawstage.isp.sparing import Sparing
from rawstage.isp.statistics import Statistics
from rawstage.options import Quality
from rawstage.profiles.library import Chosen


@functools.lru_cache
def _cell_of(cfa: Cfa) -> Cell:
    for cell in (BAYER, XTRANS, QUAD):
        if cell.phase_in(cfa) is not None:
            return cell
    raise InputError(f"the pattern {cfa.pattern} is not Bayer, quad Bayer, X-Trans or monochrome")


def model_name(cfa: Cfa, quality: Quality, denoises: bool) -> str:
    """Only Bayer has a model for each quality, and quad Bayer has none that denoises."""
    cell = _cell_of(cfa)
    if cell == QUAD:
        return "quad"
    if cell == XTRANS:
        return "xtrans-denoise" if denoises else "xtrans"
    if denoises:
        return "denoise-best" if quality == "best" else "denoise"
    return quality


def _demosaicer(
    profile: Chosen, cfa: Cfa, quality: Quality, gains: Gains, floor: NoiseFloor
) -> Stage:
    """The smoother a part of a mosaic is, the less work it gets."""
    name = model_name(cfa, quality, denoises=False)
    model = profile.model(name)
    stage: Stage = Demosaic(model, cfa, gains, floor)
    if name == "standard":
        one_pass = Demosaic(profile.model("fast"), cfa, gains, floor)
        stage = Sparing(stage, one_pass, Smooth.to_the_eye(gains[GREEN]), cfa)
    return Sparing(stage, Linearized(model, cfa, gains), Smooth.at_any_exposure(gains[GREEN]), cfa)


def demosaicers(
    profile: Chosen,
    cfa: Cfa | None,
    quality: Quality,
    gains: Gains,
    statistics: Statistics,
    noise: Noise | None = None,
    cleaning: Cleaning = NO_CLEANING,
) -> list[Stage]:
    """The stages from a leveled capture to camera RGB. Denoising needs the `noise`."""

    def plain() -> list[Stage]:
        if cfa is None:
            return []
        if cfa.is_monochrome:
            return [Gray()]
        return [_demosaicer(profile, cfa, quality, gains, NoiseFloor.of(statistics))]

    if noise is None or not cleaning.strength:
        return plain()
    if cfa and not cfa.is_monochrome and _cell_of(cfa) != QUAD:
        model = profile.model(model_name(cfa, quality, denoises=True))
        denoise: Stage = Denoise(model, cfa, gains, noise, cleaning)
        stages = [Partly(denoise, plain()[0], cleaning.share) if cleaning.share < 1 else denoise]
    else:
        is_gray = cfa is not None and cfa.is_monochrome
        denoise = DenoiseRgb(profile.model("rgb-denoise"), gains, noise, cleaning, is_gray)
        stages = [
            *plain(),
            Partly(denoise, None, cleaning.share) if cleaning.share < 1 else denoise,
        ]
    level = cut_level(statistics, noise)
    if level is not None:
        stages.append(Uncut(level, noise, min(cleaning.amount, 1) ** 2))
    return stages
