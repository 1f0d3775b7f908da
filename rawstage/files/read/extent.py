"""Finds how far the sensor data is declared to reach in RAW containers."""

import operator
import struct

from tifffile import TiffPage, TiffTags

from rawstage.files.metadata.containers import boxes
from rawstage.files.metadata.makers import raf_sensor
from rawstage.files.read.dng_tags import sensor_pages

_RAF_DATA_START = 0xF007
_RAF_DATA_LENGTH = 0xF008
_RW2_MAGIC = b"IIU\0"
_RW2_WIDTH = 2
_RW2_HEIGHT = 3
_RW2_BITS = 10
_RW2_FORMAT = 45
_RW2_STRIP_OFFSETS = 68
_RW2_STRIP_SIZES = 69
_RW2_START = 280
_RW2_IN_STRIPS = 8  # the first format that is compressed in strips


def _rw2_end(tags: TiffTags) -> int:
    """RW2's strip tags are dummies. The older formats pack a fixed number of pixels in 16 bytes."""
    form = tags.valueof(_RW2_FORMAT, 0)
    if form >= _RW2_IN_STRIPS:
        count, *offsets = struct.unpack_from("<H5I", tags.valueof(_RW2_STRIP_OFFSETS))
        _, *sizes = struct.unpack_from("<H5I", tags.valueof(_RW2_STRIP_SIZES))
        return max(map(operator.add, offsets[:count], sizes), default=0)
    if tags.valueof(_RW2_BITS, 0) <= 12:
        pixels_in_block = 10 if form in (5, 7) else 14
    else:
        pixels_in_block = 11 if form == 6 else 9
    pixels = tags.valueof(_RW2_WIDTH, 0) * tags.valueof(_RW2_HEIGHT, 0)
    return int(tags.valueof(_RW2_START, 0) + pixels * 16 // pixels_in_block)


def _raf_end(data: bytes) -> int:
    """The size is stated twice, and one that is too large proves nothing on its own."""
    if b"X-H2S" in data[28:60]:  # it may state the size of its data before compression
        return 0
    start = int.from_bytes(data[100:104])
    length = int.from_bytes(data[104:108])
    sensor = raf_sensor(data)
    if _RAF_DATA_LENGTH in sensor:
        length = min(length, sensor.integer(_RAF_DATA_START) + sensor.integer(_RAF_DATA_LENGTH))
    return start + length


def segments_end(page: TiffPage) -> int:
    return max(map(operator.add, page.dataoffsets, page.databytecounts), default=0)


def sensor_data_end(data: bytes, pages: list[TiffPage], pixels: int) -> int:
    """How long the file says that it must be to hold `pixels` samples. 0 where it does not say."""
    if data[4:12] == b"ftypcrx ":
        return max(
            (end for name, _, end in boxes(data, 0, len(data)) if name == b"mdat"), default=0
        )
    if data.startswith(b"FUJIFILM"):
        return _raf_end(data)
    if data.startswith(b"\0MRM"):
        return 8 + int.from_bytes(data[4:8]) + pixels * 3 // 2
    if data.startswith(_RW2_MAGIC) and pages:
        try:
            return _rw2_end(pages[0].tags)
        except (TypeError, struct.error):
            return 0
    # The sensor's directory is marked as such, or else it is the one with the most data.
    sensors = sensor_pages(pages)
    largest = max(sensors or pages, key=lambda page: sum(page.databytecounts), default=None)
    return 0 if largest is None else segments_end(largest)
