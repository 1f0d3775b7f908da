"""Streams bands of pixels into a TIFF, with real EXIF and GPS directories."""

import struct
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from typing import Any, BinaryIO

import numpy as np
import tifffile

from rawstage.core.arrays import Pixels
from rawstage.files.metadata import exif
from rawstage.files.metadata.stamp import SOFTWARE
from rawstage.runtime import threads

CLASSIC_LIMIT = 2**32 - 2**26  # bytes of pixels, leaving room for tables and tags
STRIP_BYTES = 2**19
XMP, ICC, ORIENTATION = 700, 34675, 274
Entry = tuple[int, Any, int, Any, bool]


def is_big(shape: tuple[int, ...], dtype: Any) -> bool:
    return int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize > CLASSIC_LIMIT


def strip_layout(shape: tuple[int, ...], dtype: Any) -> dict[str, Any]:
    rows = max(STRIP_BYTES // (int(np.prod(shape[1:])) * np.dtype(dtype).itemsize), 1)
    return {"shape": shape, "dtype": dtype, "rowsperstrip": rows, "metadata": None}


def main_entries(tags: dict[str, Any], xmp: bytes, big: bool) -> list[Entry]:
    """The first directory's text tags, and stand-ins for the pointers that tifffile refuses."""
    entries: list[Entry] = [(XMP, "B", len(xmp), xmp, True)]
    entries += [
        (code, "s", 0, text, True) for code, (_, text) in exif.directory(tags, exif.MAIN).items()
    ]
    pointers = [which for which in (exif.EXIF, exif.GPS) if exif.directory(tags, which)]
    return entries + [(which - 1, "Q" if big else "I", 1, 0, True) for which in pointers]


def append_directories(file: BinaryIO, tags: dict[str, Any], big: bool) -> None:
    """Write the EXIF and GPS directories at the end, and point the stand-ins at them."""
    wanted = {
        which: each for which in (exif.EXIF, exif.GPS) if (each := exif.directory(tags, which))
    }
    if not wanted:
        return
    file.seek(0)
    header = file.read(16 if big else 8)
    file.seek(0)
    stand_ins = tifffile.TiffFile(file).pages.first.tags
    for which, entries in wanted.items():
        file.write(bytes(file.seek(0, 2) % 2))
        start = file.tell()
        file.write(exif.packed(entries, header, start))
        file.seek(stand_ins[which - 1].offset)
        file.write(
            struct.pack("<HHQQ", which, 16, 1, start)
            if big
            else struct.pack("<HHII", which, 4, 1, start)
        )


def _strips(bands: Iterable[Pixels], rows: int) -> Iterator[Pixels]:
    held: list[Pixels] = []
    for band in bands:
        while len(band):
            room = rows - sum(map(len, held))
            held.append(band[:room].copy())
            band = band[room:]
            if len(held[-1]) == room:
                yield np.concatenate(held)
                held = []
    if held:
        yield np.concatenate(held)


def _deflate(strip: Pixels) -> bytes:
    import imagecodecs

    predict = imagecodecs.floatpred_encode if strip.dtype.kind == "f" else imagecodecs.delta_encode
    return bytes(imagecodecs.deflate_encode(predict(strip, axis=-2).tobytes(), level=1))


def _deflated(strips: Iterator[Pixels], thread_count: int | None) -> Iterator[bytes]:
    pending = deque[Future[bytes]]()
    for strip in strips:
        pending.append(threads.pool(thread_count).submit(_deflate, strip))
        if len(pending) > 32 * (thread_count or threads.available()):
            yield pending.popleft().result()
    yield from (each.result() for each in pending)


def write_tiff(
    file: BinaryIO,
    bands: Iterable[Pixels],
    shape: tuple[int, int, int],
    dtype: Any,
    tags: dict[str, Any],
    xmp: bytes,
    icc: bytes | None,
    deflate: bool = False,
    thread_count: int | None = None,
    orientation: int = 1,
) -> None:
    """Gray or RGB by the number of channels, with alpha last where that number is even."""
    big, channels = is_big(shape, dtype), shape[2]
    layout = strip_layout(shape if channels > 1 else shape[:2], dtype)
    layout |= {"photometric": "rgb" if channels > 2 else "minisblack", "iccprofile": icc}
    layout |= {"extrasamples": ["unassalpha"] if channels % 2 == 0 else None, "software": SOFTWARE}
    layout |= {"resolution": (300, 300), "planarconfig": "contig" if channels > 1 else None}
    layout["extratags"] = [*main_entries(tags, xmp, big), (ORIENTATION, "H", 1, orientation, True)]
    with tifffile.TiffWriter(file, bigtiff=big, byteorder="<") as writer:
        if deflate:
            strips = _deflated(_strips(bands, layout["rowsperstrip"]), thread_count)
            writer.write(strips, compression="adobe_deflate", predictor=True, **layout)
        else:
            place: Any = writer.write(returnoffset=True, **layout)
    if not deflate:
        file.seek(place[0])
        file.writelines(band.data for band in bands)
    append_directories(file, tags, big)
