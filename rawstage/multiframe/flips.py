"""Tells a meridian flip in frames that a nebula or the moon fills, with no stars to show it.

A glow is much the same either way up, so only the detail on it is compared.
"""

from collections.abc import Callable

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.regions import whole
from rawstage.multiframe.filters import box, smoothed
from rawstage.multiframe.motion import Motion, inside, warped
from rawstage.multiframe.registration import HALVING, correlated, evened

LONGER_SIDE = 100  # at most, in pixels, so that faint detail stands out from the noise
NARROWEST = 24  # a picture with a shorter side has too little detail to tell
LEAST_GAIN = 0.15  # of correlation, that turning the frame over must bring


def _detail(gray: Floats) -> Floats:
    while max(gray.shape) > LONGER_SIDE and min(gray.shape) >= 2 * NARROWEST:
        gray = smoothed(gray, HALVING)
    for _ in range(2):  # once would leave a glow's curvature
        gray = gray - smoothed(gray, box(9))
    return evened(gray)


def _likeness(first: Floats, frame: Floats, motion: Motion) -> float:
    """Of two pictures' detail, once they are registered."""
    motion = motion.resized(frame.shape)
    places = motion.forward.places(whole(motion.size))
    moved = warped(first[None], places)[0] * inside(places, motion.size, 0)
    return float(np.sum(moved * frame) / np.sqrt(np.sum(first**2) * np.sum(frame**2) + 1e-9))


def either_way_up(first: Floats, frame: Floats, register: Callable[[bool], Motion]) -> Motion:
    """Of two gray pictures. `register` is told whether to turn the frame over first."""
    upright = register(False)
    if min(frame.shape) < NARROWEST:
        return upright
    first, frame = _detail(first), _detail(frame)
    needed = _likeness(first, frame, upright) + LEAST_GAIN
    _, by_a_shift = correlated(first, frame[::-1, ::-1])
    if by_a_shift < needed / 2:  # as in any hand-held burst
        return upright
    turned = register(True).turned_over()
    return turned if _likeness(first, frame, turned) > needed else upright
