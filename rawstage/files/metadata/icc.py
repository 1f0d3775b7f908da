"""Small matrix ICC profiles (version 2.4), the same bytes on every run."""

import functools
import struct

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.spaces import D50, Space

_PCS_WHITE = np.array([0.9642, 1.0, 0.8249])
_CURVE_POINTS = 1024
_HEADER_BYTES = 128
_ENTRY_BYTES = 12


def _fixed(values: Floats) -> bytes:
    return np.round(values * 65536).astype(">i4").tobytes()


@functools.cache
def icc_profile(space: Space, linear: bool) -> bytes:
    """The profile of pixels in this space, with its transfer curve unless they are `linear`."""
    name = f"{space.title} (linear)" if linear else space.title
    title = name.encode() + b"\0"
    primaries = space.to_xyz(D50)
    primaries *= (_PCS_WHITE / primaries.sum(1))[:, None]
    if linear or not space.transfer.knee:
        points = np.array([256 if linear else 256 * space.transfer.gamma])  # a plain gamma
    else:
        points = space.transfer.decode(np.linspace(0, 1, _CURVE_POINTS)) * 65535
    curve = b"curv" + struct.pack(">4xI", len(points)) + points.round().astype(">u2").tobytes()
    tags = {
        b"desc": b"desc" + struct.pack(">4xI", len(title)) + title + bytes(78),
        b"cprt": b"text\0\0\0\0No copyright, use freely\0",
        b"wtpt": b"XYZ \0\0\0\0" + _fixed(_PCS_WHITE),
    }
    for letter, primary in zip((b"r", b"g", b"b"), primaries.T, strict=True):
        tags |= {letter + b"XYZ": b"XYZ \0\0\0\0" + _fixed(primary), letter + b"TRC": curve}
    table = struct.pack(">I", len(tags))
    start = _HEADER_BYTES + len(table) + _ENTRY_BYTES * len(tags)
    body = b""
    for signature, data in tags.items():
        if data not in body:
            body += data + bytes(-len(data) % 4)
        table += signature + struct.pack(">II", start + body.index(data), len(data))
    date = (2027, 1, 1, 0, 0, 0)
    header = struct.pack(
        ">I4xI12s6H4s28x", start + len(body), 0x02400000, b"mntrRGB XYZ ", *date, b"acsp"
    )
    return (header + _fixed(_PCS_WHITE)).ljust(_HEADER_BYTES, b"\0") + table + body
