"""Reads the metadata of RAW files and finished pictures."""

import math
import mmap
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

from rawstage.core.capture import Capture, Metadata
from rawstage.core.identity import Camera
from rawstage.core.lens import ALREADY_APPLIED, Fault
from rawstage.core.picture import Picture
from rawstage.core.tags import Tags
from rawstage.files.metadata import catalog, exif, lens_tables, makers
from rawstage.files.metadata.blocks import blocks_of

_ORIGINAL_SIZE = 51089
_MAX_EXIF_ISO = 65535


def _from_libraw(other: Any, lens: Any) -> Tags:
    """LibRaw gives 0, or the year 1970, for what is missing."""
    numbers = {
        "ExposureTime": other.shutter_speed,
        "FNumber": other.aperture,
        "FocalLength": other.focal_length,
        "ISOSpeedRatings": other.iso_speed,
    }
    values: dict[str, exif.Value] = {
        name: [Fraction(value).limit_denominator(100_000 if value < 1 else 100)]
        for name, value in numbers.items()
        if 0 < value < math.inf
    }
    if other.timestamp and other.timestamp.year > 1970:
        values["DateTimeOriginal"] = other.timestamp.strftime("%Y:%m:%d %H:%M:%S")
    values |= {"Artist": other.artist, "LensMake": lens.make, "LensModel": lens.model}
    return exif.cleaned({name: value or "" for name, value in values.items()})


def _lens_description(tags: Tags) -> str:
    """Such as "24-70mm f/2.8", for a lens that has no name."""

    def span(numbers: tuple[Fraction, ...]) -> str:
        return "-".join(dict.fromkeys(f"{round(float(each), 1):g}" for each in numbers if each))

    specification = tags.get("LensSpecification", ())
    focal_lengths = span(specification[:2])
    apertures = span(specification[2:])
    if not focal_lengths:
        return ""
    return f"{focal_lengths}mm f/{apertures}" if apertures else f"{focal_lengths}mm"


def read_metadata(data: bytes, other: Any = None, lens: Any = None) -> Metadata:
    """Of a RAW file, whole or not. `other` and `lens` are rawpy's, and fill the gaps."""
    blocks = blocks_of(data)
    own, notes = catalog.embedded(blocks)
    maker = makers.maker_of(own)
    tags = _from_libraw(other, lens) if other else {}
    tags |= makers.crw_tags(data) | makers.note_tags(maker, blocks.maker_note) | own
    tags = exif.cleaned({"LensModel": _lens_description(tags)}) | tags
    unwanted = [*exif.DEFAULT_PRINT_SIZE, "ColorSpace"]  # these describe the preview
    tags = {name: value for name, value in tags.items() if name not in unwanted}
    if makers.is_dng(blocks):
        # Its focal plane resolution counts its own pixels, or if it was made smaller, those it had.
        original = blocks.main.numbers(_ORIGINAL_SIZE) or (0, 0)
        tags |= exif.cleaned({"PixelXDimension": original[:1], "PixelYDimension": original[1:]})

    corrected = {fault for fault, name in ALREADY_APPLIED.items() if tags.get(name) == "True"}
    if lens_tables.shading_is_compensated(maker, blocks):
        corrected.add(Fault.VIGNETTING)
    iso = exif.number(tags, "ISOSpeedRatings")
    if other and other.iso_speed > _MAX_EXIF_ISO:
        iso = other.iso_speed
    return Metadata(
        camera=Camera(*(tags.get(name, "") for name in ("Make", "Model", "BodySerialNumber"))),
        lens=tags.get("LensModel", ""),
        iso=iso or None,
        exposure_time=exif.number(tags, "ExposureTime") or None,
        aperture=exif.number(tags, "FNumber") or None,
        focal_length=exif.number(tags, "FocalLength") or None,
        tags=tags,
        held_back=makers.held_back(maker, data, blocks),
        adobe_rgb=makers.is_adobe_rgb(maker, blocks),
        sensor_diagonal=makers.sensor_diagonal(maker, blocks.maker_note),
        lens_curves=lens_tables.lens_curves(maker, data, blocks),
        corrected=frozenset(corrected),
        notes=tuple(notes),
    )


def with_sidecars(capture: Capture, path: Path) -> Capture:
    """They change what outputs are tagged with, and never a pixel."""
    metadata = capture.metadata
    tags, notes = catalog.with_sidecars(metadata.tags, path)
    return replace(capture, metadata=replace(metadata, tags=tags, notes=(*metadata.notes, *notes)))


def with_metadata(picture: Picture, data: bytes, path: Path) -> Picture:
    """A finished picture, with what its file and its sidecars say."""
    own, notes = catalog.embedded(blocks_of(data))
    tags, more_notes = catalog.with_sidecars(own, path)
    return replace(picture, tags=tags, notes=(*notes, *more_notes))


def holds_location(path: Path) -> bool:
    """Whether a finished file has anything that `--no-location` leaves out."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        tags, _ = catalog.embedded(blocks_of(cast(bytes, data)))
    return catalog.without_location(tags) != tags
