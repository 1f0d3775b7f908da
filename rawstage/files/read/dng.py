"""What a DNG says that LibRaw does not pass on."""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile

from rawstage.core.arrays import Floats
from rawstage.core.camera_color import (
    D65_KELVIN,
    CameraColor,
    Illuminant,
    usable_gains,
    white_preserving,
)
from rawstage.core.capture import Capture, Levels
from rawstage.core.records import Noise
from rawstage.core.regions import Region, Size, whole
from rawstage.core.spaces import D50, D65, SRGB, white_of
from rawstage.errors import FileError
from rawstage.files.read.opcodes import with_opcodes

CFA, LINEAR_RAW, LOSSY_JPEG = 32803, 34892, 34892
# EXIF LightSource codes, and their color temperatures.
ILLUMINANTS = {21: D65_KELVIN, 17: 2856, 23: 5003, 20: 5503, 22: 7504, 24: 3200, 18: 4874, 19: 6774}
ILLUMINANTS |= {1: 5500, 2: 4150, 3: 2850, 4: 5500, 9: 5500, 10: 6500, 11: 7500, 12: 6400}
ILLUMINANTS |= {13: 5050, 14: 4150, 15: 3525, 16: 2925}


@contextlib.contextmanager
def directories(data: bytes) -> Iterator[list[Any]]:
    """A TIFF-based file's image directories; none for other files."""
    pages: list[Any] = []
    with io.BytesIO(data) as stream:  # closed, or tifffile's cycles would keep the bytes alive
        with contextlib.suppress(Exception):  # many RAW formats only resemble TIFF
            for page in tifffile.TiffFile(stream).pages[:16]:
                pages += [page, *(page.pages or [])[:16]]
        yield pages


class Dng:
    def __init__(self, first: Any, raw: Any) -> None:
        self.first, self.raw = first, raw

    @classmethod
    def among(cls, pages: list[Any]) -> "Dng | None":
        if not pages or "DNGVersion" not in pages[0].tags:
            return None
        raws = [p for p in pages if p.photometric in (CFA, LINEAR_RAW) and not p.subfiletype]
        return cls(pages[0], raws[0]) if raws else None

    def _tag(self, name: str | int) -> Any:
        return self.raw.tags.get(name) or self.first.tags.get(name)

    def value(self, name: str | int) -> Any:
        return None if (tag := self._tag(name)) is None else tag.value

    def numbers(self, name: str, count: int | None = None) -> Floats | None:
        """None where the tag is absent, malformed or not `count` long."""
        tag = self._tag(name)
        if tag is None or tag.dtype == tifffile.DATATYPE.ASCII:
            return None
        # From the bytes, since tifffile halves long lists of rationals.
        length, code = tag.count * int(tag.dataformat[0]), tag.dataformat[1]
        tiff = self.raw.parent
        tiff.filehandle.seek(tag.valueoffset)
        values = tiff.filehandle.read_array(tiff.byteorder + code, length).astype(float)
        if tag.dataformat[0] == "2":
            values = values[::2] / np.where(values[1::2] == 0, np.inf, values[1::2])
        fits = len(values) and np.isfinite(values).all() and count in (None, len(values))
        return values if fits else None

    def numbers_or(self, name: str, *default: float) -> Floats:
        found = self.numbers(name, len(default))
        return np.array(default, float) if found is None else found

    @property
    def is_float(self) -> bool:
        return bool(self.raw.sampleformat == tifffile.SAMPLEFORMAT.IEEEFP)

    def float_pixels(self) -> Floats:
        """LibRaw would squeeze these into integers, by a scale that depends on the content."""
        return np.nan_to_num(self.raw.asarray().astype(np.float32), posinf=1, neginf=0)

    def _active_area(self) -> Region:
        size = (self.raw.imagelength, self.raw.imagewidth)
        area = Region(*self.numbers_or("ActiveArea", *whole(size)).astype(int).tolist())
        return area.overlap(whole(size)) if min(area.overlap(whole(size)).size) > 0 else whole(size)

    def levels(self, corner: Size, size: Size, known: Levels) -> Levels:
        """`corner` is where the visible area starts in the stored image."""
        active, channels = self._active_area(), len(known.white)
        top, left = corner[0] - active.top, corner[1] - active.left
        rows, columns = self.numbers_or("BlackLevelRepeatDim", 1, 1).astype(int)
        stored = self.numbers("BlackLevel", rows * columns * channels)
        if stored is None or min(rows, columns) < 1:
            black = np.zeros((channels, 1, 1)) if self.is_float else known.black
        else:
            black = stored.reshape(rows, columns, channels).transpose(2, 0, 1)
            black = np.roll(black, (-top, -left), (1, 2))
        deltas: list[Floats | None] = []
        for axis, (name, start) in enumerate(
            (("BlackLevelDeltaV", top), ("BlackLevelDeltaH", left))
        ):
            delta = self.numbers(name, active.size[axis])
            if delta is not None:
                delta = delta.take(np.arange(size[axis]) + start, mode="clip")
                black = black + (delta.mean() if stored is not None or self.is_float else 0)
                delta = delta - delta.mean()
            deltas.append(delta)
        white = self.numbers_or("WhiteLevel", *[1.0] * channels) if self.is_float else known.white
        return Levels(black, white, *deltas)

    def _light(self, index: int) -> Illuminant | None:
        matrix = self.numbers(f"ColorMatrix{index}", 9)
        if matrix is None:
            return None
        matrix, calibration = matrix.reshape(3, 3), self.numbers(f"CameraCalibration{index}", 9)
        signed = self.value("CameraCalibrationSignature") == self.value(
            "ProfileCalibrationSignature"
        )
        if calibration is not None and signed:
            matrix = calibration.reshape(3, 3) @ matrix
        matrix = self.numbers_or("AnalogBalance", 1, 1, 1)[:, None] * matrix
        kelvin = ILLUMINANTS.get(int(self.numbers_or(f"CalibrationIlluminant{index}", 21)[0]))
        kelvin = kelvin or D65_KELVIN
        white = D65 if kelvin == D65_KELVIN else white_of(kelvin)
        if np.linalg.cond(matrix) > 1e3 or (matrix @ SRGB.to_xyz(white)).sum(1).min() <= 0:
            return None
        light, forward = (
            Illuminant.derived(matrix, kelvin, white),
            self.numbers(f"ForwardMatrix{index}", 9),
        )
        # Next to a hue and saturation table, a forward matrix is only half of a profile, and dull.
        if (
            forward is None
            or self._tag("ProfileHueSatMapDims")
            or self._tag("ProfileLookTableDims")
        ):
            return light
        to_srgb = np.linalg.solve(SRGB.to_xyz(D50), forward.reshape(3, 3))
        if np.abs(to_srgb.sum(1) - 1).max() > 0.3:
            return light
        return replace(light, to_srgb=white_preserving(to_srgb), forward=True)

    def color(self, known: CameraColor) -> CameraColor:
        illuminants = {light.kelvin: light for index in (1, 2, 3) if (light := self._light(index))}
        color = replace(
            known,
            illuminants=tuple(illuminants[k] for k in sorted(illuminants)) or known.illuminants,
        )
        neutral, white = self.numbers("AsShotNeutral", 3), self.numbers("AsShotWhiteXY", 2)
        if neutral is not None and neutral.min() > 0:
            return replace(color, as_shot=usable_gains(1 / neutral))
        if white is not None and white.min() > 0 and white.sum() < 1:
            return replace(color, as_shot=color.gains_for((white[0], white[1])))
        return color

    def _noise(self) -> Noise | None:
        values = self.numbers("NoiseProfile")
        if values is None or len(values) not in (2, 6, 8) or not values.max() > 0:
            return None
        a, b = np.resize(values.clip(0, 1), (3, 2)).T.tolist()
        return Noise(tuple(a), tuple(b))

    def complete(self, capture: Capture, corner: Size) -> Capture:
        """Add the crop, baseline exposure, noise and opcodes."""
        active = self._active_area().moved(-corner[0], -corner[1])
        left, top = self.numbers_or("DefaultCropOrigin", 0, 0).round().astype(int).tolist()
        width, height = self.numbers_or("DefaultCropSize", 0, 0).round().astype(int).tolist()
        crop = Region(top, left, top + height, left + width).moved(*active[:2])
        stops = self.numbers_or("BaselineExposure", 0) + self.numbers_or(
            "BaselineExposureOffset", 0
        )
        if abs(stops[0]) > 16:
            raise FileError(f"the baseline exposure of {stops[0]:g} stops is out of range")
        capture = replace(
            capture, crop=crop, baseline_exposure=float(stops[0]), noise=self._noise()
        )
        stored = whole((self.raw.imagelength, self.raw.imagewidth)).moved(-corner[0], -corner[1])
        done = ("MapPolynomial",) if self.raw.compression == LOSSY_JPEG else ()  # by LibRaw
        for number, frame in ((1, stored), (2, active), (3, active)):
            if isinstance(data := self.value(f"OpcodeList{number}"), bytes) and data:
                capture = with_opcodes(capture, data, number, frame, done)
        return capture
