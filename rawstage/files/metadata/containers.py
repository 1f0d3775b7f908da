"""The boxes of an ISO media file, which a CR3 is."""

import struct
from collections.abc import Iterator


def boxes(data: bytes, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each ISO media box. The last may claim more than there is."""
    while start + 16 <= min(end, len(data)):
        size, name, large = struct.unpack_from(">I4sQ", data, start)
        header, size = (16, large) if size == 1 else (8, size or end - start)
        if size < header:
            return
        yield name, start + header, start + size
        start += size
