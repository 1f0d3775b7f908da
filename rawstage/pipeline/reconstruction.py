"""Chooses the models that demosaic and enlarge one picture."""

from rawstage.core.stage import Stage
from rawstage.isp.demosaic import Demosaic
from rawstage.isp.denoise import Denoise
from rawstage.isp.upscale import FORMATIONS, Upscale
from rawstage.pipeline.plan import Plan


def demosaicing(plan: Plan) -> list[Stage]:
    cfa = plan.capture.cfa
    if cfa is None:
        return []
    if plan.noise is None:
        return [Demosaic(plan.profile.model(plan.options.quality), cfa, plan.model_gains)]
    model = plan.profile.model("denoise")
    return [Denoise(model, cfa, plan.model_gains, plan.noise, plan.options.denoise)]


def upscaling(plan: Plan) -> list[Stage]:
    if plan.options.upscale == 1:
        return []
    return [Upscale(plan.profile.model("upscale-sensor"), FORMATIONS["sensor"], plan.model_gains)]
