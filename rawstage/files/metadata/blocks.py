"""Finds the EXIF directories, maker note, XMP and IPTC in RAW files and finished pictures."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rawstage.files.metadata.containers import boxes
from rawstage.files.metadata.directory import BYTE_ORDERS, Directory

EXIF_TAG = 34665
GPS_TAG = 34853
XMP_TAG = 700
IPTC_TAG = 33723
SUBDIRECTORIES_TAG = 330
_MAKER_NOTE_TAG = 37500
_DNG_PRIVATE_TAG = 50740
_RW2_JPEG_TAG = 0x002E

JPEG_EXIF = b"Exif\0\0"
JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"
JPEG_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"  # then a digest, a length, an offset
PNG_XMP = b"XML:com.adobe.xmp\0\0\0\0\0"
_JPEG_SCAN = 0xDA
_JFIF_UNITS = {1: 1.0, 2: 2.54}  # in an inch
METERS_IN_INCH = 0.0254
_CR3_EXIF = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_CR3_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")

# How a maker note begins: where its directory starts, and whether its offsets count from the note
# and not from the TIFF around it. Canon's, and those of Sony's RAW files, have no signature.
_SIGNATURES = {
    b"OLYMPUS\0": (12, True),
    b"OM SYSTEM\0": (16, True),
    b"OLYMP\0": (8, False),
    b"PENTAX \0": (10, True),
    b"RICOH\0": (8, True),
    b"AOC\0": (6, False),
    b"Panasonic\0": (12, False),
    b"SONY": (12, False),
}


@dataclass(frozen=True)
class Blocks:
    main: Directory = field(default_factory=Directory)
    exif: Directory = field(default_factory=Directory)
    gps: Directory = field(default_factory=Directory)
    maker_note: Directory = field(default_factory=Directory)
    xmp: tuple[bytes, ...] = ()
    iptc: bytes = b""
    density: tuple[float, ...] = ()  # dots per inch across and down, where a header has them
    preview: "Blocks | None" = None  # what an embedded JPEG says, where that is more


def _maker_note_at(outer: Directory, start: int) -> Directory:
    data = outer.data
    head = data[start : start + 16]
    if head.startswith(b"Nikon\0\2"):
        return Directory.first(data, start + 10)
    if head.startswith(b"FUJIFILM"):
        return Directory(data, "<", start).at(start + int.from_bytes(head[8:12], "little"))
    for signature, (skip, relative) in _SIGNATURES.items():
        if head.startswith(signature):
            order = BYTE_ORDERS.get(head[len(signature) :][:2], outer.order)
            return Directory(data, order, start if relative else outer.base).at(start + skip)
    return outer.at(start)


def _maker_note(main: Directory, exif: Directory) -> Directory:
    if _MAKER_NOTE_TAG in exif:
        return _maker_note_at(exif, exif.entries[_MAKER_NOTE_TAG].start)
    if _DNG_PRIVATE_TAG not in main:
        return Directory()
    start = main.entries[_DNG_PRIVATE_TAG].start
    head = main.data[start : start + 20]
    if head.startswith(b"Adobe\0MakN"):  # then a length, the byte order, and where the note lay
        start += len(head)
        order = BYTE_ORDERS.get(head[14:16], "<")
        return _maker_note_at(Directory(main.data, order, start - int.from_bytes(head[16:])), start)
    return _maker_note_at(main, start) if head.startswith(tuple(_SIGNATURES)) else Directory()


def _tiff(data: bytes) -> Blocks:
    main = Directory.first(data)
    exif = main.child(EXIF_TAG)
    xmp = (main.raw(XMP_TAG),)
    return Blocks(main, exif, main.child(GPS_TAG), _maker_note(main, exif), xmp, main.raw(IPTC_TAG))


def _jpeg_segments(data: bytes) -> Iterator[bytes]:
    start = 2
    while len(head := data[start : start + 4]) == 4 and head[0] == 0xFF and head[1] != _JPEG_SCAN:
        if head[1] == 0xFF:  # padding
            start += 1
            continue
        stop = start + 2 + int.from_bytes(head[2:])
        yield data[start + 4 : stop]
        start = stop


def _jpeg(data: bytes) -> Blocks:
    segments = list(_jpeg_segments(data))

    def bodies(signature: bytes) -> list[bytes]:
        return [each[len(signature) :] for each in segments if each.startswith(signature)]

    parts = sorted(each[36:] for each in bodies(JPEG_EXTENDED_XMP))  # by their offsets
    xmp = (*bodies(JPEG_XMP), b"".join(part[4:] for part in parts))
    # Photoshop's resource 0x404 has an empty name, a length, and the IPTC records.
    iptc = b"".join(bodies(b"Photoshop 3.0\0")).partition(b"8BIM\4\4\0\0")[2][4:]
    unit, *dots = struct.unpack_from(">2xBHH", b"".join(bodies(b"JFIF\0")).ljust(7, b"\0"))
    density = tuple(each * _JFIF_UNITS[unit] for each in dots) if unit in _JFIF_UNITS else ()
    exif = next(iter(bodies(JPEG_EXIF)), b"")
    return replace(_tiff(exif), xmp=xmp, iptc=iptc, density=density)


def png_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name and body of each, apart from those of pixels."""
    start = 8
    while name := data[start + 4 : start + 8]:
        stop = start + 8 + int.from_bytes(data[start : start + 4])
        if name == b"IEND":
            return
        if name != b"IDAT":
            yield name, data[start + 8 : stop]
        start = stop + 4


def _png(data: bytes) -> Blocks:
    chunks = list(png_chunks(data))
    xmp = tuple(body[len(PNG_XMP) :] for _, body in chunks if body.startswith(PNG_XMP))
    named = dict(chunks)
    *dots, in_meters = struct.unpack_from(">IIB", named.get(b"pHYs", b"").ljust(9, b"\0"))
    density = tuple(round(each * METERS_IN_INCH, 1) for each in dots) if in_meters else ()
    exif = named.get(b"eXIf", b"").removeprefix(JPEG_EXIF)
    return replace(_tiff(exif), xmp=xmp, density=density)


def _webp(data: bytes) -> Blocks:
    chunks = {}
    start = 12
    while start + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, start)
        chunks[name] = data[start + 8 : start + 8 + size]
        start += 8 + size + size % 2
    exif = chunks.get(b"EXIF", b"").removeprefix(JPEG_EXIF)
    return replace(_tiff(exif), xmp=(chunks.get(b"XMP ", b""),))


def _uuid_boxes(data: bytes, start: int, stop: int, uuid: bytes) -> Iterator[tuple[int, int]]:
    for name, first, last in boxes(data, start, stop):
        if name == b"uuid" and data[first : first + len(uuid)] == uuid:
            yield first + len(uuid), last


def _cr3(data: bytes) -> Blocks:
    """Each directory is a TIFF of its own."""
    starts: dict[bytes, int] = {}
    for name, start, stop in boxes(data, 0, len(data)):
        if name == b"moov":
            for first, last in _uuid_boxes(data, start, stop, _CR3_EXIF):
                starts |= {inner: begin for inner, begin, _ in boxes(data, first, last)}
    main, exif, note, gps = (
        Directory.first(data, starts.get(name, len(data)))
        for name in (b"CMT1", b"CMT2", b"CMT3", b"CMT4")
    )
    xmp = tuple(data[first:last] for first, last in _uuid_boxes(data, 0, len(data), _CR3_XMP))
    return Blocks(main, exif, gps, note, xmp)


def _mrw(data: bytes) -> Blocks:
    start = 8
    end = min(8 + int.from_bytes(data[4:8]), len(data))
    while start + 8 <= end:
        name, size = struct.unpack_from(">4sI", data, start)
        if name == b"\0TTW":
            return _tiff(data[start + 8 : start + 8 + size])
        start += 8 + size
    return Blocks()


def blocks_of(data: bytes) -> Blocks:
    """Those that a file lacks are empty."""
    head = data[:12]
    if head.endswith(b"ftypcrx "):
        return _cr3(data)
    if head.startswith(b"FUJIFILM"):
        start = int.from_bytes(data[84:88])
        return _jpeg(data[start : start + int.from_bytes(data[88:92])])
    if head.startswith(b"\0MRM"):
        return _mrw(data)
    if head.startswith(b"\xff\xd8"):
        return _jpeg(data)
    if head.startswith(b"\x89PNG"):
        return _png(data)
    if head.endswith(b"WEBP"):
        return _webp(data)
    blocks = _tiff(data)
    if head.startswith(b"IIU\0"):  # Panasonic
        preview = _jpeg(blocks.main.raw(_RW2_JPEG_TAG))
        return replace(blocks, maker_note=preview.maker_note, preview=preview)
    return blocks
