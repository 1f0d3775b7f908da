"""Writes DNG files with known contents."""

import struct
from pathlib import Path

import numpy as np
import tifffile

CFA, LINEAR_RAW = 32803, 34892
BLACK, WHITE = 512, 16383
GAINS = np.array([2.0, 1.0, 1.5])
TO_SRGB = np.array([[1.7, -0.6, -0.1], [-0.2, 1.5, -0.3], [0.0, -0.5, 1.5]])
SRGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)


def mosaic_of(rgb: np.ndarray, pattern: str = "RGGB") -> np.ndarray:
    mosaic = np.empty(rgb.shape[:2], rgb.dtype)
    side = round(len(pattern) ** 0.5)
    for (y, x), letter in zip(np.ndindex(side, side), pattern, strict=True):
        mosaic[y::side, x::side] = rgb[y::side, x::side, "RGB".index(letter)]
    return mosaic


def rationals(code: int, values, signed: bool = True) -> tuple:
    pairs = [n for value in np.ravel(values) for n in (round(float(value) * 10**5), 10**5)]
    return code, "2i" if signed else "2I", len(pairs) // 2, pairs


def opcodes(number: int, *listed: tuple[int, bytes]) -> tuple:
    """Opcode list 1, 2 or 3, from each opcode's identifier and parameters."""
    data = struct.pack(">I", len(listed))
    for code, body in listed:
        data += struct.pack(">4I", code, 0x01030000, 0, len(body)) + body
    return {1: 51008, 2: 51009, 3: 51022}[number], 7, len(data), data


def write_dng(
    path,
    light: np.ndarray,
    pattern: str | None = "RGGB",
    *,
    gains=GAINS,
    to_srgb=TO_SRGB,
    black: float = BLACK,
    white: float = WHITE,
    make: str = "Acme",
    model: str = "One",
    iso: int = 100,
    seconds: float = 0.01,
    tags=(),
    counts: np.ndarray | None = None,
    storage: dict | None = None,
) -> Path:
    """`light` runs from 0 at black to 1 at white. `tags` add to the usual ones or replace them.

    With no pattern, a linear DNG. With no gains or no matrix, those tags are left out.
    `storage` is what tifffile is told of tiles and compression.
    """
    usual = [(271, "s", 0, make), (272, "s", 0, model), (50706, "B", 4, (1, 4, 0, 0))]
    usual += [(34855, "H", 1, iso), rationals(33434, seconds, False), (50778, "H", 1, 21)]
    planes = 1 if light.ndim == 2 else 3
    usual += [
        rationals(50714, [black] * planes, False),
        (50717, "I", planes, [int(white)] * planes),
    ]
    if pattern:
        side = round(len(pattern) ** 0.5)
        usual += [
            (33421, "H", 2, (side, side)),
            (33422, "B", len(pattern), list(map("RGB".index, pattern))),
        ]
    if gains is not None:
        usual.append(rationals(50728, 1 / np.asarray(gains), False))
    if to_srgb is not None:
        balance = GAINS if gains is None else np.asarray(gains)
        usual.append(rationals(50721, np.linalg.inv(SRGB_TO_XYZ @ to_srgb * balance)))
    if counts is None:
        counts = np.round(light * (white - black) + black).clip(0, white).astype(np.uint16)
    entries = list({tag[0]: tag for tag in (*usual, *tags)}.values())
    layout = {"planarconfig": "contig"} if planes == 3 else {}
    tifffile.imwrite(
        path,
        counts,
        photometric="rgb" if planes == 3 else "minisblack",
        metadata=None,
        extratags=entries,
        **layout | (storage or {}),
    )
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(CFA if pattern else LINEAR_RAW)
    return Path(path)
