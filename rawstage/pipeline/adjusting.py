"""Carries a plan over to another frame, and to other settings, without measuring anything."""

from dataclasses import replace
from typing import Any

from rawstage.core.capture import Capture
from rawstage.core.records import Noise
from rawstage.pipeline.coloring import coloring_for
from rawstage.pipeline.detail_choice import cleaning_for
from rawstage.pipeline.look_choice import choose_look
from rawstage.pipeline.plan import Plan


def _with_light(plan: Plan, given: dict[str, Any]) -> Plan:
    """With the balance or the exposure that is given, under the look that it has."""
    held = plan.look_choice
    look = "standard" if held.name == "camera" else plan.options.look  # which needs no fit
    options = replace(replace(plan.options, exposure=plan.stops, look=look, tint=0), **given)
    coloring = plan.coloring
    if "white_balance" in given:
        coloring = coloring_for(plan.capture, options, plan.profile.profile.charts, plan.statistics)
    new = choose_look(plan.capture, options, plan.statistics, coloring, plan.corrections.saturation)
    look_choice = replace(held, exposure=new.exposure, white=new.white)
    return replace(plan, coloring=coloring, look_choice=look_choice)


def adjusted(plan: Plan, frame: Capture, noise: Noise | None, given: dict[str, Any]) -> Plan:
    """For this frame's pixels and levels. `given` has any of white_balance, exposure and noise."""
    capture = replace(plan.capture, pixels=frame.pixels, levels=frame.levels)
    plan = replace(plan, capture=capture, corrections=replace(plan.corrections, capture=capture))
    if given.keys() - {"noise"}:
        plan = _with_light(plan, given)
    if noise is None:  # no stage needs it
        return plan
    if "noise" in given:
        noise = Noise.uniform(*given["noise"]).after(1 / capture.levels.span)
    shown_gains = plan.look_choice.shown(plan.coloring.gains)
    shown, cleaning = cleaning_for(capture, plan.options, noise, shown_gains)
    detail = replace(plan.detail, noise=noise, shown_noise=shown, cleaning=cleaning)
    return replace(plan, detail=detail)
