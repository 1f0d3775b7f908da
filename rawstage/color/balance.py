"""White balance."""

from collections.abc import Sequence

import numpy as np

from rawstage.color.camera import CameraColor
from rawstage.color.spaces import D65, white_of
from rawstage.regions import Image, Patch, Region, Stage
from rawstage.survey import Survey


def camera_gains(color: CameraColor, survey: Survey) -> tuple[Image, str | None]:
    """As shot, or else a fallback and a note that names it."""
    if color.as_shot is not None:
        return color.as_shot, None
    if color.lights and not color.wants_automatic:
        return color.gains_for(D65), "no as-shot white balance: using daylight"
    return survey.gray_world(), "no as-shot white balance: using automatic (gray world)"


def chosen_gains(
    choice: str | float | Sequence[float], color: CameraColor, survey: Survey
) -> Image:
    """Scaled so that the least is 1: no channel then clips below white."""
    if choice == "camera":
        gains = camera_gains(color, survey)[0]
    elif choice == "auto":
        gains = survey.gray_world()
    elif choice == "daylight":
        gains = color.gains_for(D65)
    elif isinstance(choice, float):
        gains = color.gains_for(white_of(choice))
    else:
        gains = np.ones(3) if choice == "none" else np.array(choice)
    return gains / gains.min()


class Scale(Stage):
    """Multiplies each channel by its gain."""

    def __init__(self, gains: Image) -> None:
        self.gains = gains.astype(np.float32)[:, None, None]

    def apply(self, patch: Patch, region: Region) -> Patch:
        np.multiply(patch.values, self.gains, patch.values)
        return patch


class Clip(Stage):
    """To the range 0 to 1, which is all that LibRaw does about highlights by default."""

    def apply(self, patch: Patch, region: Region) -> Patch:
        patch.values.clip(0, 1, patch.values)
        return patch
