"""Writes demosaiced camera RGB as a linear DNG, for RAW editors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import tifffile

from rawstage.core.arrays import Gains, Pixels
from rawstage.core.camera_color import CameraColor, Illuminant
from rawstage.core.orientation import ORIENTATIONS
from rawstage.core.regions import Region
from rawstage.core.spaces import D50, SRGB
from rawstage.errors import FileError
from rawstage.files.metadata.stamp import SOFTWARE
from rawstage.files.read.dng import ILLUMINANTS, LINEAR_RAW
from rawstage.files.write import tiff

PREVIEW_SIDE = 1024


@dataclass(frozen=True)
class EditorSettings:
    """What is left for the editor to apply."""

    color: CameraColor
    gains: Gains
    stops: float
    flip: int
    crop: Region | None
    preview: Callable[[Pixels], Pixels]  # renders stored pixels as 8-bit sRGB


def _rationals(code: int, values: Any, signed: bool = True) -> tiff.Entry:
    numerators = np.round(np.ravel(values) * 10**6).astype(int).tolist()
    pairs = [number for each in numerators for number in (each, 10**6)]
    return code, "2i" if signed else "2I", len(numerators), pairs, True


def _color_entries(settings: EditorSettings) -> list[tiff.Entry]:
    illuminants = settings.color.illuminants or (Illuminant.balanced_by(settings.gains, np.eye(3)),)
    entries = [_rationals(50728, 1 / settings.gains / (1 / settings.gains).max(), signed=False)]
    for index, light in enumerate(illuminants[:: max(len(illuminants) - 1, 1)]):
        code = min(ILLUMINANTS, key=lambda each: abs(1 / ILLUMINANTS[each] - 1 / light.kelvin))
        entries += [
            _rationals(50721 + index, light.xyz_to_camera),
            (50778 + index, "H", 1, code, True),
        ]
        if light.forward:
            entries.append(_rationals(50964 + index, SRGB.to_xyz(D50) @ light.to_srgb))
    return entries


def write_dng(
    file: BinaryIO,
    bands: Iterable[Pixels],
    shape: tuple[int, int, int],
    tags: dict[str, Any],
    xmp: bytes,
    settings: EditorSettings,
) -> None:
    if tiff.is_big(shape, np.uint16):
        raise FileError("too large for a DNG, which holds 4 GB; use TIFF")
    make, model = tags.get("Make", ""), tags.get("Model", "Unknown camera")
    name = (
        model if model.casefold().startswith(make.split(" ")[0].casefold()) else f"{make} {model}"
    )
    first = tiff.main_entries({"Make": name.split()[0], "Model": model} | tags, xmp, big=False)
    first += [(50706, "B", 4, (1, 4, 0, 0), True), (50707, "B", 4, (1, 1, 0, 0), True)]
    first += [(50708, "s", 0, name.encode(), True), _rationals(50730, settings.stops)]
    first += [
        (tiff.ORIENTATION, "H", 1, ORIENTATIONS[settings.flip], True),
        *_color_entries(settings),
    ]
    second: list[tiff.Entry] = [(50717, "I", 3, (65535,) * 3, True)]
    if crop := settings.crop:
        second += [(50719, "I", 2, crop[1::-1], True), (50720, "I", 2, crop.size[::-1], True)]
    step = -(-max(shape) // PREVIEW_SIDE)
    small = np.empty((-(-shape[0] // step), -(-shape[1] // step), 3), np.uint16)
    common: dict[str, Any] = {"returnoffset": True, "planarconfig": "contig", "software": SOFTWARE}
    with tifffile.TiffWriter(file, byteorder="<") as writer:
        layout: dict[str, Any] = (
            tiff.strip_layout(small.shape, np.uint8) | common | {"photometric": "rgb"}
        )
        preview: Any = writer.write(subfiletype=1, subifds=1, extratags=first, **layout)
        layout = tiff.strip_layout(shape, np.uint16) | common | {"photometric": LINEAR_RAW}
        main: Any = writer.write(subfiletype=0, extratags=second, **layout)
    file.seek(main[0])
    top = 0
    for band in bands:
        file.write(band.data)
        rows = band[-top % step :: step, ::step]
        small[-(-top // step) :][: len(rows)] = rows
        top += len(band)
    file.seek(preview[0])
    file.write(settings.preview(small).data)
    file.seek(0)
    file.seek(tifffile.TiffFile(file).pages.first.tags["SubIFDs"].offset + 2)
    file.write(b"\4\0")  # DNG wants the type LONG here, where tifffile writes IFD
    tiff.append_directories(file, tags, big=False)
