"""Chooses what corrects each fault of a picture's lens, so that none is corrected twice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rawstage.core.capture import Capture, Metadata, Warp
from rawstage.core.cfa import GREEN
from rawstage.core.lens import Curve, Fault, Lens
from rawstage.core.regions import Region, whole
from rawstage.errors import RawstageError
from rawstage.isp import lens as optics
from rawstage.options import Options
from rawstage.pipeline.corrections import Corrections

SAME_FOCAL_LENGTH = 0.02
MARGINS = 0.05  # a camera's frame that lacks more of a side than this is a crop of the lens's

Remedy = Curve | Lens


@dataclass(frozen=True)
class LensFix:
    mappings: tuple[optics.Mapping, ...] = ()  # from the corrected picture to the capture, in turn
    zoom: float = 1.0  # how much larger they make the picture's center
    corrected: frozenset[Fault] = frozenset()  # all that is gone from the result, by any means
    notes: tuple[str, ...] = ()


def lens_frame(capture: Capture) -> Region:
    """What makers and lensfun measure radii in: the sensor without its margins."""
    crop = capture.crop
    if crop and (np.divide(crop.size, capture.size) > 1 - MARGINS).all():
        return crop
    return whole(capture.size)


def _distorts(warp: Warp) -> bool:
    """Some of Adobe's only bring red and blue to green."""
    return bool(warp.coefficients[GREEN % len(warp.coefficients), 1:].any())


def _handled(capture: Capture, options: Options, corrections: Corrections) -> dict[Fault, str]:
    """The faults that are corrected whatever `fix_lens` says, and by what."""
    handled = dict.fromkeys(capture.metadata.corrected, "already corrected in the file")
    warp = None if options.measure else capture.warp
    if warp and _distorts(warp):
        handled[Fault.DISTORTION] = "by the DNG's own warp"
    if warp and np.ptp(warp.coefficients, axis=0).any():
        handled[Fault.LATERAL_COLOR] = "by the DNG's own warp"
    if corrections.aberration is not None:
        handled[Fault.LATERAL_COLOR] = "as measured in the picture"
    if corrections.gain_maps:
        handled[Fault.VIGNETTING] = "by a flat or the DNG's own gain maps"
    return handled


def _measured(lenses: Sequence[Lens], capture: Capture, chosen: str | None) -> Lens | None:
    shot = capture.metadata

    def fits(lens: Lens) -> bool:
        ours = shot.focal_length or 0
        same_zoom = abs((lens.focal_length or 0) - ours) <= SAME_FOCAL_LENGTH * ours
        same_name = lens.name.casefold() == (chosen or shot.lens).casefold()
        return same_name and same_zoom and lens.size == capture.size

    return next(filter(fits, lenses), None)


def _offers(
    shot: Metadata, chosen: str | None, measured: Lens | None, frame: Region, reasons: list[str]
) -> Iterator[tuple[str, Sequence[Remedy | None]]]:
    """Each source in order of preference, with what it has for each fault."""
    if measured:
        yield "from the profile", (measured, None, None)
    if measured or not chosen:
        yield "from the camera's own data", shot.lens_curves
    from rawstage.profiles import lensfun

    try:
        found = lensfun.find(shot, chosen, frame.size)
    except RawstageError as error:
        if chosen and not measured:
            raise
        reasons.append(str(error))
    else:
        reasons.append(f"lensfun has no more for the {found.name}")
        yield f"from lensfun's {found.name}", found.curves


def _listed(faults: list[Fault]) -> str:
    *others, last = (fault.value for fault in faults)
    return f"{', '.join(others)} and {last}" if others else last


def _summary(origins: dict[Fault, str], reasons: list[str]) -> str:
    parts = [
        f"{_listed([fault for fault in Fault if origins.get(fault) == origin])} {origin}"
        for origin in dict.fromkeys(filter(None, map(origins.get, Fault)))
    ]
    if left := [fault for fault in Fault if fault not in origins]:
        parts.append(f"{_listed(left)} not corrected: {reasons[0]}")
    return "lens: " + "; ".join(parts)


def _only_distortion(warp: Warp) -> Warp:
    return replace(warp, coefficients=warp.coefficients[[GREEN % len(warp.coefficients)]])


def lens_fix_for(
    capture: Capture, options: Options, lenses: Sequence[Lens], corrections: Corrections
) -> tuple[LensFix, Corrections]:
    """The fix, and the corrections with a gain map added for any vignetting."""
    fixing = options.fix_lens or options.lens is not None
    measured = None
    if fixing and Fault.DISTORTION not in capture.metadata.corrected:
        measured = _measured(lenses, capture, options.lens)
    if measured and capture.warp and _distorts(capture.warp):
        capture = replace(capture, warp=None)
    origins = _handled(capture, options, corrections)
    own = []
    if capture.warp and not options.measure:
        has_color = corrections.aberration is None
        own.append(
            optics.warp_mapping(capture.warp if has_color else _only_distortion(capture.warp))
        )
    if not fixing:
        return LensFix(tuple(own), corrected=frozenset(origins)), corrections

    frame = lens_frame(capture)
    remedies: dict[Fault, Remedy] = {}
    reasons: list[str] = []
    for origin, offered in _offers(capture.metadata, options.lens, measured, frame, reasons):
        for fault, remedy in zip(Fault, offered, strict=True):
            if remedy and fault not in origins:
                remedies[fault] = remedy
                origins[fault] = origin
        if len(origins) == len(Fault):
            break

    if isinstance(shading := remedies.pop(Fault.VIGNETTING, None), Curve):
        gain_map = optics.vignetting_map(shading, frame, capture.size)
        corrections = replace(corrections, gain_maps=(gain_map,))
    mappings = [
        optics.measured_mapping(each)
        if isinstance(each, Lens)
        else optics.radial_mapping(each, frame)
        for each in map(remedies.get, Fault)
        if each
    ]
    mappings += own
    zoom = 1.0
    if Fault.DISTORTION in remedies:
        filling = optics.filling_zoom(optics.chained(mappings), capture.size)
        mappings.insert(0, optics.zooming(filling, capture.size))
        distortion = remedies[Fault.DISTORTION]
        zoom = filling / distortion.values[0] if isinstance(distortion, Curve) else filling
    notes = (_summary(origins, reasons),)
    return LensFix(tuple(mappings), zoom, frozenset(origins), notes), corrections
