"""Hand-built containers of makers' formats."""

import io
import struct
from types import SimpleNamespace

from PIL import Image
from PIL.TiffImagePlugin import IFDRational

LATITUDE = tuple(map(IFDRational, (48, 30, 0)))


def tiff_block(tags):
    block = Image.Exif()
    block.update(tags)
    return block.tobytes().removeprefix(b"Exif\0\0")


def box(name, body):
    return struct.pack(">I", len(body) + 8) + name + body


NOTHING = SimpleNamespace(
    shutter_speed=0,
    aperture=0,
    focal_length=0,
    iso_speed=0,
    timestamp=None,
    artist="",
    make="",
    model="",
)


def cr3():
    blocks = box(b"CMT1", tiff_block({271: "Canon", 272: "Canon EOS R"})) + box(
        b"CMT2", tiff_block({34855: 800, 42036: "RF50"})
    )
    blocks += box(b"CMT4", tiff_block({1: "N", 2: LATITUDE}))
    uuid = box(b"uuid", bytes.fromhex("85c0b687820f11e08111f4ce462b6a48") + blocks)
    return box(b"ftyp", b"crx " + bytes(12)) + box(b"moov", uuid) + box(b"mdat", bytes(500))


def raf():
    tags = {
        271: "FUJIFILM",
        272: "X-T3",
        34665: {34855: 800, 42036: "XF23"},
        34853: {1: "N", 2: LATITUDE},
    }
    Image.new("RGB", (8, 8)).save(jpeg := io.BytesIO(), "JPEG", exif=b"Exif\0\0" + tiff_block(tags))
    size = len(jpeg.getvalue())
    return (
        b"FUJIFILMCCD-RAW ".ljust(84, b"\0")
        + struct.pack(">6I", 108, size, 0, 0, 108 + size, 500)
        + jpeg.getvalue()
        + bytes(500)
    )
