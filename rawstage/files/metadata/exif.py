"""The EXIF and GPS tags that outputs keep: an allow-list, read by exifread, written by Pillow."""

import io
import math
import re
from fractions import Fraction
from typing import Any, NamedTuple

import exifread

from rawstage.core.capture import Metadata
from rawstage.core.identity import Camera
from rawstage.files.metadata import containers

BYTE, TEXT, SHORT, LONG, RATIONAL, UNDEFINED, SIGNED = 1, 2, 3, 4, 5, 7, 10
MAIN, EXIF, GPS = 0, 34665, 34853


class Tag(NamedTuple):
    directory: int
    code: int
    kind: int = TEXT
    length: int = 1


TAGS = {
    "ImageDescription": Tag(MAIN, 270),
    "Make": Tag(MAIN, 271),
    "Model": Tag(MAIN, 272),
    "DateTime": Tag(MAIN, 306),
    "Artist": Tag(MAIN, 315),
    "Copyright": Tag(MAIN, 33432),
    "ExposureTime": Tag(EXIF, 33434, RATIONAL),
    "FNumber": Tag(EXIF, 33437, RATIONAL),
    "ExposureProgram": Tag(EXIF, 34850, SHORT),
    "ISOSpeedRatings": Tag(EXIF, 34855, SHORT),
    "DateTimeOriginal": Tag(EXIF, 36867),
    "DateTimeDigitized": Tag(EXIF, 36868),
    "OffsetTime": Tag(EXIF, 36880),
    "OffsetTimeOriginal": Tag(EXIF, 36881),
    "ExposureBiasValue": Tag(EXIF, 37380, SIGNED),
    "MeteringMode": Tag(EXIF, 37383, SHORT),
    "Flash": Tag(EXIF, 37385, SHORT),
    "FocalLength": Tag(EXIF, 37386, RATIONAL),
    "SubSecTimeOriginal": Tag(EXIF, 37521),
    "FocalLengthIn35mmFilm": Tag(EXIF, 41989, SHORT),
    "CameraOwnerName": Tag(EXIF, 42032),
    "BodySerialNumber": Tag(EXIF, 42033),
    "LensSpecification": Tag(EXIF, 42034, RATIONAL, 4),
    "LensMake": Tag(EXIF, 42035),
    "LensModel": Tag(EXIF, 42036),
    "GPSLatitudeRef": Tag(GPS, 1),
    "GPSLatitude": Tag(GPS, 2, RATIONAL, 3),
    "GPSLongitudeRef": Tag(GPS, 3),
    "GPSLongitude": Tag(GPS, 4, RATIONAL, 3),
    "GPSAltitudeRef": Tag(GPS, 5, BYTE),
    "GPSAltitude": Tag(GPS, 6, RATIONAL),
    "GPSTimeStamp": Tag(GPS, 7, RATIONAL, 3),
    "GPSStatus": Tag(GPS, 9),
    "GPSDOP": Tag(GPS, 11, RATIONAL),
    "GPSImgDirectionRef": Tag(GPS, 16),
    "GPSImgDirection": Tag(GPS, 17, RATIONAL),
    "GPSMapDatum": Tag(GPS, 18),
    "GPSDateStamp": Tag(GPS, 29),
    "GPSHPositioningError": Tag(GPS, 31, RATIONAL),
}
_NAMES = {(tag.directory == GPS, tag.code): name for name, tag in TAGS.items()}
_NAMES |= {(False, 50708): "UniqueCameraModel", (False, 50735): "BodySerialNumber"}
_DATE = re.compile(r"[12]\d{3}:[01]\d:[0-3]\d [0-2]\d:[0-5]\d:[0-5]\d")
MAX_TEXT = 2000


def _cleaned(name: str, values: Any) -> Any:
    """Text, or a tuple of numbers, in the form that the standard asks for; else None."""
    tag = TAGS.get(name, Tag(MAIN, 0))
    if tag.kind == TEXT:
        text = values.decode("latin-1") if isinstance(values, bytes) else values
        text = text.split("\0")[0].strip()[:MAX_TEXT] if isinstance(text, str) else ""
        return text if text and ("DateTime" not in name or _DATE.fullmatch(text)) else None
    try:
        numbers = [
            Fraction(value.numerator, value.denominator or 1) for value in values[: tag.length]
        ]
    except (AttributeError, TypeError):
        return None
    low, high = {BYTE: (0, 255), SHORT: (0, 65535), SIGNED: (-(2**31), 2**31)}.get(
        tag.kind, (0, 2**32)
    )
    if len(numbers) < tag.length or not all(low <= n.numerator <= high for n in numbers):
        return None
    return tuple(numbers if tag.kind in (RATIONAL, SIGNED) else map(int, numbers))


def tags_in(data: bytes, bare_gps: bool = False) -> dict[str, Any]:
    try:
        found = exifread.process_file(io.BytesIO(data), details=False, extract_thumbnail=False)
    except Exception:  # damaged metadata must not cost the picture
        return {}
    tags = {}
    for key, entry in found.items():
        group = key.split()[0]
        if group in ("Image", "EXIF", "GPS"):
            name = _NAMES.get((bare_gps or group == "GPS", entry.tag))
            if name and (value := _cleaned(name, entry.values)):
                tags[name] = value
    return tags


def _from_libraw(other: Any, lens: Any) -> dict[str, Any]:
    """LibRaw gives 0, or the year 1970, for what is missing."""
    numbers = {"ExposureTime": other.shutter_speed, "FNumber": other.aperture}
    numbers |= {"FocalLength": other.focal_length, "ISOSpeedRatings": other.iso_speed}
    tags: dict[str, Any] = {
        name: [Fraction(value).limit_denominator(100_000 if value < 1 else 100)]
        for name, value in numbers.items()
        if 0 < value < math.inf
    }
    if other.timestamp and other.timestamp.year > 1970:
        tags["DateTimeOriginal"] = other.timestamp.strftime("%Y:%m:%d %H:%M:%S")
    tags |= {"Artist": other.artist, "LensMake": lens.make, "LensModel": lens.model}
    return {name: value for name, raw in tags.items() if (value := _cleaned(name, raw))}


def read_metadata(data: bytes, other: Any, lens: Any) -> Metadata:
    tags = _from_libraw(other, lens)
    for name, text in zip(("Make", "Model"), containers.crw_camera(data), strict=True):
        if value := _cleaned(name, text):
            tags[name] = value
    for found in containers.exif_blocks(data):
        tags |= tags_in(*found)
    unique = tags.pop("UniqueCameraModel", "")
    if unique and "Model" not in tags:
        tags["Model"] = unique

    def number(name: str) -> float | None:
        return float(tags.get(name, [0])[0]) or None

    camera = Camera(*(tags.get(name, "") for name in ("Make", "Model", "BodySerialNumber")))
    iso = other.iso_speed if other.iso_speed > 65535 else number("ISOSpeedRatings")
    time, aperture, focal_length = map(number, ("ExposureTime", "FNumber", "FocalLength"))
    return Metadata(camera, tags.get("LensModel", ""), iso, time, aperture, focal_length, tags)


def without_location(tags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in tags.items() if TAGS[name].directory != GPS}


def directory(tags: dict[str, Any], which: int) -> dict[int, tuple[int, Any]]:
    """The kind and value of each tag in one directory, as Pillow takes them."""
    from PIL.TiffImagePlugin import IFDRational

    entries: dict[int, tuple[int, Any]] = {}
    for name, value in tags.items():
        tag = TAGS[name]
        if tag.kind == TEXT:
            value = value.encode()
        elif tag.kind == BYTE:
            value = bytes(value)
        else:
            value = tuple(IFDRational(n) if isinstance(n, Fraction) else n for n in value)
            value = value if tag.length > 1 else value[0]
        if tag.directory == which:
            entries[tag.code] = (tag.kind, value)
    versions = {EXIF: {36864: (UNDEFINED, b"0232")}, GPS: {0: (BYTE, bytes([2, 3, 0, 0]))}}
    return entries and entries | versions.get(which, {})


def packed(entries: dict[int, tuple[int, Any]], header: bytes, offset: int) -> bytes:
    """A directory, for this offset in a TIFF with this header."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    written = ImageFileDirectory_v2(header)
    for code, (kind, value) in entries.items():
        written.tagtype[code], written[code] = kind, value
    return written.tobytes(offset)


def block(tags: dict[str, Any], software: str, orientation: int) -> bytes:
    """All the tags as a small TIFF, which is how JPEG and PNG hold them."""
    header, body = b"II*\0\x08\0\0\0", b""
    main = directory(tags, MAIN) | {274: (SHORT, orientation), 305: (TEXT, software)}
    main |= {282: (RATIONAL, 300), 283: (RATIONAL, 300), 296: (SHORT, 2), 531: (SHORT, 1)}
    for which in (EXIF, GPS):
        if entries := directory(tags, which):
            main[which] = (LONG, len(header + body))
            body += packed(entries, header, len(header + body))
    start = len(header + body)
    return header[:4] + start.to_bytes(4, "little") + body + packed(main, header, start)
