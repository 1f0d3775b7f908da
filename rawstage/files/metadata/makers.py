"""What makers keep outside EXIF: serial numbers, lenses, sensor sizes and held-back exposure."""

import math
import struct
from collections.abc import Iterator

from rawstage.core.tags import Tags
from rawstage.files.metadata import exif
from rawstage.files.metadata.blocks import Blocks
from rawstage.files.metadata.directory import Directory, decoded

Values = dict[str, exif.Value]

_MAKERS = ("canon", "nikon", "sony", "fujifilm", "olympus", "panasonic", "pentax")
_OTHER_NAMES = {"om digital": "olympus", "ricoh imaging": "pentax"}
_DNG_VERSION = 50706
_MAX_STOPS = 5

_CANON_SETTINGS, _CANON_SERIAL, _CANON_LENS = 0x0001, 0x000C, 0x0095
_CANON_CUSTOM_FUNCTIONS, _CANON_LIGHTING = 0x0099, 0x4018
_CANON_TONE_PRIORITY = 0x0203  # the custom function
_CIFF_CAMERA, _CIFF_FOCAL_LENGTH, _CIFF_SERIAL, _CIFF_PICTURE = 0x080A, 0x1029, 0x180B, 0x1810
_NIKON_SERIAL, _NIKON_COLOR_SPACE, _NIKON_LENS = 0x001D, 0x001E, 0x0084
_NIKON_OLD_SERIAL = 0x00A0
_NIKON_HLG = 4
_SONY_RATING, _SONY_SERIAL = 0x2002, 0x2031
_FUJIFILM_RANGE, _FUJIFILM_AUTOMATIC_RANGE, _FUJIFILM_RATING = 0x1403, 0x140B, 0x1431
_FUJIFILM_LENS = range(0x1404, 0x1408)
_RAF_SENSOR = 0xF000
_RAF_EXPOSURE_BIAS = 0x9650
_OLYMPUS_EQUIPMENT, _OLYMPUS_SERIAL, _OLYMPUS_DIAGONAL, _OLYMPUS_LENS = 0x2010, 0x101, 0x103, 0x203
_PANASONIC_LENS = 0x0051
_PENTAX_RANGE, _PENTAX_SERIAL = 0x0069, 0x0229
_OLYMPUS_SETTINGS = 0x2020
_INTEROPERABILITY = 40965
# The tag that names the color space of the camera's JPEGs, and its value for Adobe RGB.
_ADOBE_RGB = {
    "canon": (0x00B4, 2),
    "nikon": (_NIKON_COLOR_SPACE, 2),
    "olympus": (0x0507, 1),
    "pentax": (0x0037, 1),
}


def maker_of(tags: Tags) -> str:
    """In lower case; empty unless it is one whose notes are read."""
    make = tags.get("Make", "").casefold()
    names = {name: name for name in _MAKERS} | _OTHER_NAMES
    return next((maker for name, maker in names.items() if make.startswith(name)), "")


def is_dng(blocks: Blocks) -> bool:
    return _DNG_VERSION in blocks.main


def _ciff_records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The start of each record of a Canon CRW, whose heaps lie one within another."""
    heaps = [(int.from_bytes(data[2:6], "little"), len(data))]
    for start, end in heaps:
        table = start + int.from_bytes(data[end - 4 : end], "little")
        count = min(int.from_bytes(data[table : table + 2], "little"), 128)
        for entry in range(table + 2, min(table + 2 + 10 * count, end - 9), 10):
            code, length, offset = struct.unpack_from("<HII", data, entry)
            first = start + offset
            last = min(first + length, end)
            if code & 0x4000:  # the value stands in the entry
                yield code & 0x3FFF, data[entry + 2 : entry + 10]
            elif code >> 8 not in (0x28, 0x30):
                yield code, data[first : min(last, first + 64)]
            elif first + 4 <= last and len(heaps) < 64:
                heaps.append((first, last))


def crw_tags(data: bytes) -> Tags:
    """A CRW has no EXIF. Empty for any other file."""
    if data[6:14] != b"HEAPCCDR":
        return {}
    records = dict(_ciff_records(data))

    def unpacked(code: int, layout: str) -> tuple[int, ...]:
        return struct.unpack_from(layout, records.get(code, b"").ljust(8, b"\0"))

    make, model, *_ = decoded(records.get(_CIFF_CAMERA, b"") + b"\0").split("\0")
    values: Values = {"Make": make, "Model": model}
    [serial] = unpacked(_CIFF_SERIAL, "<I")
    if serial and "EOS" in model:
        is_d30 = model.endswith("D30")
        values["BodySerialNumber"] = (
            f"{serial >> 16:x}-{serial & 0xFFFF:05}" if is_d30 else f"{serial:010}"
        )
    sizes = unpacked(_CIFF_FOCAL_LENGTH, "<4xHH")  # of the sensor, in thousandths of an inch
    for axis, pixels, size in zip("XY", unpacked(_CIFF_PICTURE, "<II"), sizes, strict=True):
        if pixels and size:
            values[f"FocalPlane{axis}Resolution"] = [1000 * pixels / size]
            values["FocalPlaneResolutionUnit"] = [exif.INCH]
    return exif.cleaned(values)


def _canon(note: Directory) -> Values:
    values: Values = {"LensModel": note.text(_CANON_LENS)}
    if serial := note.integer(_CANON_SERIAL):
        values["BodySerialNumber"] = f"{serial:010}"
    longest, shortest, units = (note.integer(_CANON_SETTINGS, index) for index in (23, 24, 25))
    if shortest and units:
        values["LensSpecification"] = [shortest / units, longest / units, 0, 0]
    return values


def _olympus(note: Directory) -> Values:
    equipment = note.child(_OLYMPUS_EQUIPMENT)
    return {
        "BodySerialNumber": equipment.text(_OLYMPUS_SERIAL),
        "LensModel": equipment.text(_OLYMPUS_LENS),
    }


def _sony_serial(text: str) -> str:
    """Its pairs of digits are stored last first."""
    return "".join(text[start : start + 2] for start in range(6, -1, -2))


def _values(maker: str, note: Directory) -> Values:
    match maker:
        case "canon":
            return _canon(note)
        case "olympus":
            return _olympus(note)
        case "nikon":
            serial = note.text(_NIKON_SERIAL) or note.text(_NIKON_OLD_SERIAL).removeprefix("NO=")
            return {"BodySerialNumber": serial, "LensSpecification": note.numbers(_NIKON_LENS)}
        case "sony":
            return {"BodySerialNumber": _sony_serial(note.text(_SONY_SERIAL))}
        case "fujifilm":
            return {"LensSpecification": [n for code in _FUJIFILM_LENS for n in note.numbers(code)]}
        case "panasonic":
            return {"LensModel": note.text(_PANASONIC_LENS)}
        case "pentax":
            return {"BodySerialNumber": note.text(_PENTAX_SERIAL)}
    return {}


def note_tags(maker: str, note: Directory) -> Tags:
    """The standard tags for what a maker note says."""
    tags = exif.cleaned(_values(maker, note))
    if not exif.number(tags, "LensSpecification"):  # a lens with no contacts
        tags.pop("LensSpecification", None)
    rating_code = {"sony": _SONY_RATING, "fujifilm": _FUJIFILM_RATING}.get(maker)
    if rating_code and 1 <= note.integer(rating_code) <= 5:
        tags["xmp:Rating"] = str(note.integer(rating_code))
    return tags


def sensor_diagonal(maker: str, note: Directory) -> float:
    """In millimeters, where the maker records it in place of a resolution; else 0."""
    found = note.child(_OLYMPUS_EQUIPMENT).numbers(_OLYMPUS_DIAGONAL) if maker == "olympus" else ()
    return float(found[0]) if found else 0.0


def is_adobe_rgb(maker: str, blocks: Blocks) -> bool:
    """Whether the camera was set to make its JPEGs, and so its previews, in Adobe RGB."""
    if is_dng(blocks):  # its previews are the converter's
        return False
    standard = (blocks.preview or blocks).exif
    if standard.integer(exif.TAGS["ColorSpace"].code) in (2, exif.UNCALIBRATED):
        return True
    if standard.child(_INTEROPERABILITY).text(1) == "R03":
        return True
    if maker not in _ADOBE_RGB:
        return False
    note = blocks.maker_note.child(_OLYMPUS_SETTINGS) if maker == "olympus" else blocks.maker_note
    code, value = _ADOBE_RGB[maker]
    return note.integer(code) == value


def _canon_custom_function(note: Directory, wanted: int) -> int:
    """After a header come groups: a number, a length and a count, then that many functions."""
    words = note.integers(_CANON_CUSTOM_FUNCTIONS, 1024)[2:]
    while len(words) > 3:
        count = words[2]
        words = words[3:]
        while count > 0 and len(words) > 2:
            function, length, value = words[:3]
            if function == wanted:
                return value
            words = words[2 + max(length, 0) :]
            count -= 1
    return 0


def raf_sensor(data: bytes) -> Directory:
    """The tags that describe a Fujifilm RAF's sensor data."""
    return Directory.first(data, int.from_bytes(data[100:104])).child(_RAF_SENSOR)


def raf_record(data: bytes, wanted: int) -> bytes:
    """From the list in a Fujifilm RAF's header. Empty if the file has no such record."""
    if not data.startswith(b"FUJIFILM"):
        return b""
    start = int.from_bytes(data[92:96]) + 4
    for _ in range(min(int.from_bytes(data[start - 4 : start]), 256)):
        stop = start + 4 + int.from_bytes(data[start + 2 : start + 4])
        if int.from_bytes(data[start : start + 2]) == wanted:
            return data[start + 4 : stop]
        start = stop
    return b""


def _fujifilm_stops(data: bytes, note: Directory) -> float:
    """The bias is a ratio, and includes the dynamic range setting, which is a percentage."""
    top, bottom = struct.unpack_from(">hh", raf_record(data, _RAF_EXPOSURE_BIAS).ljust(4, b"\0"))
    if top and bottom:
        return -top / bottom
    percent = note.integer(_FUJIFILM_RANGE) or note.integer(_FUJIFILM_AUTOMATIC_RANGE)
    return math.log2(max(percent, 100) / 100)


def held_back(maker: str, data: bytes, blocks: Blocks) -> float:
    """The stops by which the camera underexposed to save highlights, where it records them.

    A DNG has them in its BaselineExposure. Nikon's Active D-Lighting and Olympus's gradation are
    left out: their amounts are known only as estimates.
    """
    note = blocks.maker_note
    if is_dng(blocks):
        return 0.0
    if maker == "fujifilm":
        stops = _fujifilm_stops(data, note)
        return stops if abs(stops) <= _MAX_STOPS else 0.0
    if maker == "canon":
        settings = {
            note.integer(_CANON_LIGHTING, 3),
            _canon_custom_function(note, _CANON_TONE_PRIORITY),
        }
        return 1.0 if settings & {1, 2} else 0.0  # on, or enhanced
    if maker == "pentax" and note.integer(_PENTAX_RANGE) == 1:
        return 1.0
    if maker == "nikon" and note.integer(_NIKON_COLOR_SPACE) == _NIKON_HLG:
        return 2.0
    return 0.0
