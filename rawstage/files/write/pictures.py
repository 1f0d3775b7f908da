"""Writes a finished picture as TIFF, PNG or JPEG."""

import struct
import zlib
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from rawstage.core.picture import Picture
from rawstage.errors import FileError
from rawstage.files.metadata import exif
from rawstage.files.metadata.stamp import SOFTWARE
from rawstage.files.write.jpeg import write_jpeg
from rawstage.files.write.tiff import write_tiff

_PNG_HEADER_END = 33


def _write_png(file: BinaryIO, picture: Picture, xmp: bytes) -> None:
    pixels = picture.pixels[..., 0] if picture.pixels.shape[2] == 1 else picture.pixels
    data = imagecodecs.png_encode(np.ascontiguousarray(pixels), level=2)
    chunks = [(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp), *picture.png_chunks]
    chunks += [(b"eXIf", exif.block(picture.tags, SOFTWARE, picture.orientation))]
    chunks += [(b"iCCP", b"ICC profile\0\0" + zlib.compress(picture.icc))] if picture.icc else []
    file.write(data[:_PNG_HEADER_END])
    for name, body in chunks:
        file.write(struct.pack(">I", len(body)) + name + body + zlib.crc32(name + body).to_bytes(4))
    file.write(memoryview(data)[_PNG_HEADER_END:])


def write_picture(file: BinaryIO, picture: Picture, suffix: str, xmp: bytes) -> None:
    pixels, suffix = picture.pixels, suffix.lower()
    if suffix in (".tif", ".tiff"):
        shape: Any = pixels.shape
        bands = [np.ascontiguousarray(pixels)]
        write_tiff(
            file,
            bands,
            shape,
            pixels.dtype,
            picture.tags,
            xmp,
            picture.icc,
            orientation=picture.orientation,
        )
    elif suffix == ".png" and pixels.dtype.kind == "u":
        _write_png(file, picture, xmp)
    elif suffix in (".jpg", ".jpeg") and pixels.dtype == np.uint8 and picture.alpha is None:
        write_jpeg(file, pixels, picture.tags, xmp, picture.icc, picture.orientation)
    else:
        raise FileError(f"a {suffix} file cannot hold this picture; TIFF can")
