"""What the formats of single makers need that LibRaw does not pass on."""

from dataclasses import replace

import numpy as np
from tifffile import TiffPage

from rawstage.core.capture import Capture
from rawstage.core.regions import whole
from rawstage.files.metadata.blocks import blocks_of
from rawstage.files.metadata.makers import raf_record, raf_sensor
from rawstage.files.read.opcodes import pixels_equal_to

_PANASONIC = b"IIU\0"
_NIKON_MULTIPLE_EXPOSURE = 0x00B0
_PENTAX_SETTINGS = 0x0205
_PENTAX_SETTINGS_BYTES = range(11, 25)  # longer ones are laid out otherwise
_SONY_IMAGE_SIZE = 0x7038
_FUJIFILM_BLACK = 0xF00A
_FUJIFILM_ASPECT = 0x115
_SAME_SHAPE = 0.98
_HIGH_EFFICIENCY = b"\xff\x10\xff\x50"  # how a JPEG XS stream begins


def is_phase_one(data: bytes) -> bool:
    return b"IIII" in data[:32] or b"MMMM" in data[:32]


def is_high_efficiency(data: bytes, pages: list[TiffPage]) -> bool:
    """Nikon's, which LibRaw knows on a few bodies, and decodes to garbage on the others."""
    starts = (start for page in pages for start in page.dataoffsets[:1])
    return any(data.startswith(_HIGH_EFFICIENCY, start) for start in starts)


def _is_balanced(data: bytes, capture: Capture) -> bool:
    """Small RAW sizes and multiple exposures are stored with the camera's balance applied."""
    make = capture.metadata.camera.make.upper()
    if capture.cfa is None and capture.pixels.ndim == 3 and make.startswith(("SONY", "NIKON")):
        return capture.color.as_shot is not None
    if make.startswith("NIKON"):
        mode = blocks_of(data).maker_note.raw(_NIKON_MULTIPLE_EXPOSURE)[4:8]
        return mode in (b"\1\0\0\0", b"\0\0\0\1")
    if make.startswith(("PENTAX", "RICOH")):
        settings = blocks_of(data).maker_note.raw(_PENTAX_SETTINGS)
        return len(settings) in _PENTAX_SETTINGS_BYTES and bool(settings[10] & 1)
    return False


def _without_sonys_padding(capture: Capture, pages: list[TiffPage]) -> Capture:
    """Lossless files are padded to whole tiles. LibRaw trims only the models that it knows."""
    page = next((page for page in pages if page.is_tiled), None)
    if page is None:
        return capture
    size = page.tags.valueof(_SONY_IMAGE_SIZE)
    origin, cropped = (page.tags.valueof(name) for name in ("DefaultCropOrigin", "DefaultCropSize"))
    untrimmed = capture.size == (page.imagelength, page.imagewidth)
    if size is None and untrimmed and np.shape(origin) == np.shape(cropped) == (2,):
        size = np.add(cropped, np.multiply(2, origin))  # the crop has an even rim
    if np.shape(size) != (2,) or min(size) < 2:
        return capture
    pixels = np.ascontiguousarray(capture.pixels[: size[1], : size[0]])
    return replace(capture, pixels=pixels, masked=None)


def _with_fujifilms_black(capture: Capture, data: bytes) -> Capture:
    """An X-Trans file has a level for each site, of which rawpy shows only the least."""
    sensor = raf_sensor(data)
    black = np.array(sensor.numbers(_FUJIFILM_BLACK), float)
    known = capture.levels.black
    if black.size != known.size or black.min() != known.min():
        return capture
    return replace(capture, levels=replace(capture.levels, black=black.reshape(known.shape)))


def _with_fujifilms_aspect(capture: Capture, data: bytes) -> Capture:
    """The camera's JPEG may be a square or wide cut from the middle of the frame."""
    ratio = np.sort(np.frombuffer(raf_record(data, _FUJIFILM_ASPECT)[:4].ljust(4, b"\0"), ">u2"))
    frame = capture.crop if capture.crop and min(capture.crop.size) > 0 else whole(capture.size)
    if not ratio.all():
        return capture
    rows, columns = (np.min(frame.size / ratio) * ratio).round().astype(int).tolist()
    if min(rows / frame.size[0], columns / frame.size[1]) > _SAME_SHAPE:
        return capture
    top = (frame.top + frame.bottom - rows) // 2
    left = (frame.left + frame.right - columns) // 2
    return replace(capture, crop=whole((rows, columns)).moved(top, left))


def with_makers_facts(capture: Capture, data: bytes, pages: list[TiffPage]) -> Capture:
    if _is_balanced(data, capture):
        capture = replace(capture, color=capture.color.already_balanced())
    if capture.cfa and data.startswith(_PANASONIC):  # it marks bad pixels with 0
        capture = replace(capture, bad_pixels=pixels_equal_to(capture.pixels, 0))
    if capture.cfa and data.startswith(b"FUJIFILM"):
        capture = _with_fujifilms_aspect(_with_fujifilms_black(capture, data), data)
    if capture.metadata.camera.make.upper().startswith("SONY"):
        capture = _without_sonys_padding(capture, pages)
    return capture
