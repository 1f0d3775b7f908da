"""Which dark and which flat fit a frame, and why the others do not."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from rawstage.capture import Capture
from rawstage.profile.records import Dark, Flat

Master = TypeVar("Master", Dark, Flat)
TOLERANCE = 0.05  # cameras round 1/125 s and f/5.6 in different ways


def _differs(label: str, theirs: float | None, ours: float | None) -> str | None:
    same = math.isclose(theirs or 0, ours or 0, rel_tol=TOLERANCE)
    shown = [f"{value:.4g}" if value else "unknown" for value in (theirs, ours)]
    return None if same else f"its {label} is {shown[0]}, not {shown[1]}"


def _geometry(master: Dark | Flat, capture: Capture) -> str | None:
    shown = [f"{each.size[1]}×{each.size[0]} {each.pattern or 'RGB'}" for each in (master, capture)]
    return None if shown[0] == shown[1] else f"its geometry is {shown[0]}, not {shown[1]}"


def dark_mismatch(dark: Dark, capture: Capture) -> str | None:
    return (
        _geometry(dark, capture)
        or _differs("ISO", dark.iso, capture.metadata.iso)
        or _differs("exposure time", dark.exposure_time, capture.metadata.exposure_time)
    )


def flat_mismatch(flat: Flat, capture: Capture) -> str | None:
    shot = capture.metadata
    lenses = f"its lens is {flat.lens or 'unknown'}, not {shot.lens or 'unknown'}"
    return (
        _geometry(flat, capture)
        or (lenses if flat.lens != shot.lens else None)
        or _differs("aperture", flat.aperture, shot.aperture)
        or _differs("focal length", flat.focal_length, shot.focal_length)
    )


def matching(
    masters: Sequence[Master], capture: Capture, mismatch: Callable[[Master, Capture], str | None]
) -> tuple[Master | None, list[str]]:
    """The first that fits, and a note on what was done."""
    reasons = [mismatch(each, capture) for each in masters]
    if not masters:
        return None, []
    kind = type(masters[0]).__name__.lower()
    if None in reasons:
        return masters[reasons.index(None)], [f"applied the {kind}"]
    return None, [f"passed over a {kind}: {reason}" for reason in dict.fromkeys(reasons)]
