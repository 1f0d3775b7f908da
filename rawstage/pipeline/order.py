"""The order of stages."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rawstage.core.stage import Stage
from rawstage.isp.color.balance import Scale
from rawstage.options import Purpose
from rawstage.pipeline import tone_stages
from rawstage.pipeline.detail_stages import demosaicing, restoring
from rawstage.pipeline.editor import editor_highlights
from rawstage.pipeline.framing import asked_region, framing
from rawstage.pipeline.plan import Plan
from rawstage.runtime.driver import Rendering

DTYPES: dict[int, type[np.number]] = {8: np.uint8, 16: np.uint16, 32: np.float32}


class Steps(NamedTuple):
    """The stages of one picture, in groups that run from first to last.

    A caller that does one step its own way swaps that group with `_replace`.
    """

    levels: Sequence[Stage]
    demosaic: Sequence[Stage]
    restore: Sequence[Stage]  # deblurring and enlarging
    white_balance: Sequence[Stage] = ()
    highlights: Sequence[Stage] = ()
    relight: Sequence[Stage] = ()  # the options `shadows` and `highlights`
    geometry: Sequence[Stage] = ()
    color: Sequence[Stage] = ()
    tone: Sequence[Stage] = ()

    @property
    def stages(self) -> list[Stage]:
        return [stage for group in self for stage in group]


def steps_for(plan: Plan) -> Steps:
    options = plan.options
    sensor = plan.corrections
    gains = plan.coloring.gains
    camera_rgb = Steps(
        levels=[
            *sensor.leveling,
            *sensor.repairing(),
            *sensor.registering(plan.coloring.shot_gains),
        ],
        demosaic=demosaicing(plan),
        restore=restoring(plan),
        geometry=framing(plan),
    )
    if options.purpose is Purpose.MEASUREMENT:
        return camera_rgb
    if options.purpose is Purpose.EDITOR:
        return camera_rgb._replace(highlights=editor_highlights(plan))
    return camera_rgb._replace(
        white_balance=[Scale(gains)],
        highlights=[tone_stages.highlights(plan), *tone_stages.gain_table(plan)],
        relight=tone_stages.relighting(plan),
        color=[tone_stages.color_matrix(plan)],
        tone=tone_stages.tone(options, plan.look_choice.look, plan.look_choice.white),
    )


def render(plan: Plan, steps: Steps | None = None) -> Rendering:
    """The picture as its options describe it, by the plan's own steps unless others are given."""
    options = plan.options
    stages = (steps or steps_for(plan)).stages
    flip = 0 if options.purpose in (Purpose.MEASUREMENT, Purpose.EDITOR) else plan.flip
    dtype = DTYPES[options.output_depth]
    window = asked_region(plan, flip) if options.region else None
    return Rendering(plan.capture.pixels, stages, dtype, flip, options.threads, window=window)
