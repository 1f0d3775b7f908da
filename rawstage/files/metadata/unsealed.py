"""What `seal` tells of later outputs, for those of release 0.1.0, which have no seal.

Editors lay a file out in their own way, so one that is laid out as that release did is untouched.
"""

import io
import logging
import os
import re
from typing import BinaryIO

import tifffile

from rawstage.files.metadata.seal import ENDINGS, PNG_START, ends_with
from rawstage.files.metadata.stamp import HEAD_BYTES, SOFTWARE

_PACKET = re.compile(
    rb'syntax-ns#">\n<rdf:Description rdf:about="" xmlns:rawstage="urn:rawstage:1/"'
    rb'(\n rawstage:\w+="[^"]*"){4}/>\n</rdf:RDF></x:xmpmeta>\n<\?xpacket end="w"\?>'
)
_PNG_CHUNKS = re.compile(rb"IHDRiTXt(gAMA|cHRM|sRGB|cICP)*eXIf(iCCP)?IDAT")
_JPEG_SEGMENTS = re.compile(rb"\xe0\xe1\xe1\xe2*\xdb\xdb\xc0\xc4+\xda")
_JPEG_QUALITY_95 = b"\xff\xdb\0C\0\2\1\1\1\1\1\2\1\1\1\2\2\2\2\2\4"  # the first table's start
_JPEG_UNSUBSAMPLED = re.compile(rb"\xff\xc0\0.\x08.....\x01\x11", re.DOTALL)
_EXIF_START = b"Exif\0\0II*\0"
_FIRST_PLACE = 8  # for a directory, after a TIFF header
_EXIF, _GPS = 34665, 34853
_FOREIGN_TAGS = {33723, 34377, 18246, 18249, *range(40091, 40096)}  # IPTC, Photoshop's, Windows'

# It would complain of cut files, and of EXIF blocks for having no pixels.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def _png_as_written(head: bytes) -> bool:
    names = b""
    start = len(PNG_START)
    while start < len(head) and not names.endswith(b"IDAT"):
        names += head[start + 4 : start + 8]
        start += 12 + int.from_bytes(head[start : start + 4])
    return bool(_PNG_CHUNKS.fullmatch(names))


def _jpeg_as_written(head: bytes) -> bool:
    markers = b""
    start = 2
    while start < len(head) and not markers.endswith(b"\xda"):
        markers += head[start + 1 : start + 2]
        start += 2 + int.from_bytes(head[start + 2 : start + 4])
    head = head[:start]
    if not (_JPEG_SEGMENTS.fullmatch(markers) and _EXIF_START in head):
        return False
    exif = head[head.index(_EXIF_START) + len(b"Exif\0\0") :]
    first = tifffile.TiffFile(io.BytesIO(exif)).pages.first
    main_came_last = first.offset > _FIRST_PLACE or not any(t in first.tags for t in (_EXIF, _GPS))
    return main_came_last and _JPEG_QUALITY_95 in head and bool(_JPEG_UNSUBSAMPLED.search(head))


def _first_page(file: BinaryIO) -> tifffile.TiffPage:
    file.seek(0)
    return tifffile.TiffFile(file).pages.first


def _tiff_as_written(page: tifffile.TiffPage) -> bool:
    """Its tags came before the pixels, and the EXIF and GPS directories after them."""
    pixels = min(page.dataoffsets)
    return page.offset < pixels and all(
        tag.code not in _FOREIGN_TAGS and (tag.valueoffset > pixels) == (tag.code in (_EXIF, _GPS))
        for tag in page.tags
    )


def is_untouched(file: BinaryIO) -> bool:
    file.seek(0)
    head = file.read(HEAD_BYTES)
    if not (_PACKET.search(head) and f"{SOFTWARE}\0".encode() in head):
        return False
    if head.startswith(PNG_START):
        return _png_as_written(head)
    try:
        return (
            _jpeg_as_written(head) if head[:2] in ENDINGS else _tiff_as_written(_first_page(file))
        )
    except Exception:  # whatever cannot be parsed is not as we wrote it
        return False


def is_cut(file: BinaryIO) -> bool:
    file.seek(0)
    ending = ENDINGS.get(file.read(2))
    if ending:
        return not ends_with(file, ending) and is_untouched(file)
    try:
        first = _first_page(file)
        last = first.pages[0].aspage() if first.pages else first  # a DNG has its preview first
        end = last.dataoffsets[-1] + last.databytecounts[-1]
    except Exception:
        return False
    return file.seek(0, os.SEEK_END) < end and is_untouched(file)
