"""Writes JPEG files."""

from typing import Any, BinaryIO

from PIL import Image as Pillow

from rawstage.errors import FileError
from rawstage.files import exif
from rawstage.files.stamp import SOFTWARE
from rawstage.regions import Image

QUALITY, MAX_SIDE = 95, 65500


def exif_block(tags: dict[str, Any], orientation: int = 1) -> bytes:
    block = Pillow.Exif()
    block.update({274: orientation, 305: SOFTWARE, 282: 300, 283: 300, 296: 2, 531: 1})
    for which in (exif.MAIN, exif.EXIF, exif.GPS):
        values = {code: value for code, (_, value) in exif.directory(tags, which).items()}
        block.update({which: values} if which and values else values)
    return block.tobytes()


def write_jpeg(
    file: BinaryIO,
    pixels: Image,
    tags: dict[str, Any],
    xmp: bytes,
    icc: bytes | None,
    orientation: int = 1,
) -> None:
    if max(pixels.shape) > MAX_SIDE:
        raise FileError(f"a JPEG cannot be more than {MAX_SIDE} pixels wide or high")
    picture = Pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    metadata = {"exif": exif_block(tags, orientation), "xmp": xmp, "icc_profile": icc}
    picture.save(file, "JPEG", quality=QUALITY, subsampling=0, **metadata)
