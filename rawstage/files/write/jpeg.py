"""Writes JPEG files."""

from typing import Any, BinaryIO

from PIL import Image as Pillow

from rawstage.core.arrays import Pixels
from rawstage.errors import FileError
from rawstage.files.metadata import exif
from rawstage.files.metadata.stamp import SOFTWARE

QUALITY, MAX_SIDE = 95, 65500


def write_jpeg(
    file: BinaryIO,
    pixels: Pixels,
    tags: dict[str, Any],
    xmp: bytes,
    icc: bytes | None,
    orientation: int = 1,
) -> None:
    if max(pixels.shape) > MAX_SIDE:
        raise FileError(f"a JPEG cannot be more than {MAX_SIDE} pixels wide or high")
    picture = Pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    metadata = {
        "exif": b"Exif\0\0" + exif.block(tags, SOFTWARE, orientation),
        "xmp": xmp,
        "icc_profile": icc,
    }
    picture.save(file, "JPEG", quality=QUALITY, subsampling=0, **metadata)
