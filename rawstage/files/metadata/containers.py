"""Finds how far the sensor data is declared to reach in RAW containers."""

import struct
from collections.abc import Iterator
from typing import Any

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
        if b"X-H2S" in data[28:60]:  # it may state the size of its data before compression
            return 0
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
