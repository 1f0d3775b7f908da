"""Finds the EXIF blocks and the declared extent of sensor data inside RAW containers."""

import struct
from collections.abc import Iterator
from typing import Any

_CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_RW2_MAGIC = b"IIU\0"


def boxes(data: bytes, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each ISO media box. The last may claim more than there is."""
    while start + 16 <= min(end, len(data)):
        size, name, large = struct.unpack_from(">I4sQ", data, start)
        header, size = (16, large) if size == 1 else (8, size or end - start)
        if size < header:
            return
        yield name, start + header, start + size
        start += size


def _cr3_blocks(data: bytes) -> Iterator[tuple[bytes, bool]]:
    for name, start, end in boxes(data, 0, len(data)):
        for inner, begin, stop in boxes(data, start, end) if name == b"moov" else ():
            if inner == b"uuid" and data[begin : begin + 16] == _CANON_UUID:
                for block, first, last in boxes(data, begin + 16, stop):
                    if block in (b"CMT1", b"CMT2", b"CMT4"):
                        yield data[first:last], block == b"CMT4"


def _mrw_blocks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    start, end = 8, min(8 + int.from_bytes(data[4:8]), len(data))
    while start + 8 <= end:
        name, size = struct.unpack_from(">4sI", data, start)
        yield name, data[start + 8 : start + 8 + size]
        start += 8 + size


def exif_blocks(data: bytes) -> Iterator[tuple[bytes, bool]]:
    """Slices that exifread understands, and whether each is a bare GPS directory."""
    if data[4:12] == b"ftypcrx ":
        yield from _cr3_blocks(data)
    elif data.startswith(b"FUJIFILM"):
        start, length = int.from_bytes(data[84:88]), int.from_bytes(data[88:92])
        yield data[start : start + length], False
    elif data.startswith(b"\0MRM"):
        yield from ((block, False) for name, block in _mrw_blocks(data) if name == b"\0TTW")
    elif data[:4] in (b"II*\0", b"MM\0*"):
        yield data, False
    elif data[:4] in (_RW2_MAGIC, b"IIRO", b"IIRS", b"MMOR"):
        if data.startswith(_RW2_MAGIC) and (start := data.find(b"\xff\xd8\xff\xe1", 0, 2**16)) > 0:
            yield data[start : start + 2**17], False
        yield (b"II*\0" if data.startswith(b"II") else b"MM\0*") + data[4 : 2**21], False


def crw_camera(data: bytes) -> tuple[str, str]:
    """The make and model in a Canon CRW's heap, or two empty strings."""
    heaps = [(int.from_bytes(data[2:6], "little"), len(data))] if data[6:14] == b"HEAPCCDR" else []
    for start, end in heaps:
        table = start + int.from_bytes(data[end - 4 : end], "little")
        count = int.from_bytes(data[table : table + 2], "little")
        for entry in range(table + 2, min(table + 2 + 10 * min(count, 128), end - 9), 10):
            kind, length, offset = struct.unpack_from("<HII", data, entry)
            first, last = start + offset, min(start + offset + length, end)
            if kind == 0x080A:
                make, model, *_ = [*data[first:last].decode("latin-1").split("\0"), ""]
                return make, model
            if kind >> 8 in (0x28, 0x30) and first + 4 <= last and len(heaps) < 64:
                heaps.append((first, last))
    return "", ""


def _rw2_end(tags: Any) -> int:
    """RW2's strip tags are dummies. Formats below 8 pack a fixed number of pixels in 16 bytes."""
    width, height, bits, form, start = (tags.valueof(code, 0) for code in (2, 3, 10, 45, 280))
    packed = {5: 10, 6: 14, 7: 10}.get(form, 14) if bits <= 12 else {6: 11}.get(form, 9)
    if form >= 8:  # compressed in strips: a count, then offsets, or sizes
        offsets, sizes = (struct.unpack_from("<H5I", tags.valueof(code)) for code in (68, 69))
        return max(map(sum, zip(offsets[1 : 1 + offsets[0]], sizes[1:], strict=False)), default=0)
    return int(start + width * height * 16 // packed)


def sensor_data_end(data: bytes, pages: list[Any], pixels: int) -> int:
    """How long the file says that it must be to hold `pixels` samples. 0 where it does not say."""
    if data[4:12] == b"ftypcrx ":
        return max(
            (end for name, _, end in boxes(data, 0, len(data)) if name == b"mdat"), default=0
        )
    if data.startswith(b"FUJIFILM"):
        return int.from_bytes(data[100:104]) + int.from_bytes(data[104:108])
    if data.startswith(b"\0MRM"):
        return 8 + int.from_bytes(data[4:8]) + pixels * 3 // 2
    if data.startswith(_RW2_MAGIC) and pages:
        try:
            return _rw2_end(pages[0].tags)
        except (TypeError, struct.error):
            return 0
    # The sensor's directory is marked as such, or else it is the one with the most data.
    sensors = [
        page for page in pages if page.photometric in (32803, 34892) and not page.subfiletype
    ]
    largest = max(sensors or pages, key=lambda page: sum(page.databytecounts), default=None)
    if largest is None:
        return 0
    ends = map(sum, zip(largest.dataoffsets, largest.databytecounts, strict=False))
    return max(ends, default=0)
