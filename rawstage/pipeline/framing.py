"""Sets up the stages that move pixels: lens distortion, pixel aspect and crop."""

from rawstage.core.stage import Stage
from rawstage.isp.geometry import Crop, Resize
from rawstage.isp.lens import Undistort
from rawstage.pipeline.plan import Plan


def framing(plan: Plan) -> list[Stage]:
    size = plan.enlarged(plan.capture.size)
    stages: list[Stage] = []
    if plan.capture.warp and not plan.options.measure:
        stages.append(Undistort(plan.capture.warp, size, plan.scale))
    stages.append(Resize(size, plan.square_size))
    if plan.options.crop and plan.camera_crop:
        stages.append(Crop(plan.camera_crop))
    return stages
