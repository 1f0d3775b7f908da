"""Headers with makers' own tags in them, built by hand."""

import struct

import numpy as np

TEXT, SHORT, LONG, RATIONAL, OPAQUE, SIGNED_SHORT, SIGNED_RATIONAL, FLOAT = 2, 3, 4, 5, 7, 8, 10, 11
_TYPES = {SHORT: "<u2", LONG: "<u4", SIGNED_SHORT: "<i2", FLOAT: "<f4"}


def directory(tags, start):
    """Of {code: (kind, value)}, to lie at `start`. A function as a value is told its own offset."""
    table = struct.pack("<H", len(tags))
    values = b""
    for code, (kind, value) in sorted(tags.items()):
        offset = start + 6 + 12 * len(tags) + len(values)
        if isinstance(value, dict):
            table += struct.pack("<HHII", code, kind, 1, offset)
            values += directory(value, offset)
            continue
        if kind == TEXT:
            value = value.encode() + b"\0"
        data = value(offset) if callable(value) else value
        count = len(data) if isinstance(data, bytes) else np.size(data)
        if kind in (RATIONAL, SIGNED_RATIONAL):
            data = b"".join(struct.pack("<ii", round(n * 10**6), 10**6) for n in np.ravel(data))
        elif kind in _TYPES:
            data = np.array(data, _TYPES[kind]).tobytes()
        place = data.ljust(4, b"\0") if len(data) <= 4 else struct.pack("<I", offset)
        table += struct.pack("<HHI", code, kind, count) + place
        values += data + bytes(len(data) % 2) if len(data) > 4 else b""
    return table + bytes(4) + values


def tiff(tags, magic=b"II*\0"):
    return magic + struct.pack("<I", 8) + directory(tags, 8)


def header(make, note=None, more=None, magic=b"II*\0"):
    """A TIFF whose maker note has these tags, laid out as that maker does."""
    note = note or {}
    layouts = {
        "NIKON": lambda _: b"Nikon\0\2\x10\0\0" + tiff(note),
        "FUJIFILM": lambda _: b"FUJIFILM\x0c\0\0\0" + directory(note, 12),
        "OLYMPUS": lambda _: b"OLYMPUS\0II\3\0" + directory(note, 12),
        "OM Digital Solutions": lambda _: b"OM SYSTEM\0\0\0II\4\0" + directory(note, 16),
        "PENTAX": lambda offset: b"AOC\0II" + directory(note, offset + 6),
        "Panasonic": lambda offset: b"Panasonic\0\0\0" + directory(note, offset + 12),
    }
    layout = layouts.get(make, lambda offset: directory(note, offset))
    tags = {271: (TEXT, make), 272: (TEXT, "Unlisted"), 34665: (LONG, {37500: (OPAQUE, layout)})}
    return tiff(tags | (more or {}), magic)


def raf(note=None, sensor=None, bias=None):
    exif = b"Exif\0\0" + header("FUJIFILM", note)
    jpeg = b"\xff\xd8\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + b"\xff\xd9"
    records = struct.pack(">IHHHH", 1 + (bias is not None), 0x100, 4, 64, 64)
    records += struct.pack(">HHhh", 0x9650, 4, round(100 * (bias or 0)), 100)
    parts = [jpeg, records, tiff({0xF000: (LONG, sensor or {})})]
    starts = 108 + np.cumsum([0, *map(len, parts[:2])])
    places = np.column_stack([starts, list(map(len, parts))]).astype(">u4").tobytes()
    return b"FUJIFILMCCD-RAW ".ljust(84, b"\0") + places + b"".join(parts)
