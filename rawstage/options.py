"""Every option of a conversion, declared once for Python and the command line."""

import enum
import os
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Protocol, TypeVar, get_args, runtime_checkable

from rawstage.errors import InputError
from rawstage.parsing import (
    Parser,
    box,
    checked,
    color_matrix,
    filter_pattern,
    frame_sources,
    noise_terms,
    number,
    one_of,
    seconds,
    several,
    width_and_height,
)


@runtime_checkable
class Array(Protocol):
    """Of NumPy, or a tensor. NumPy itself is slow to import."""

    def __array__(self) -> Any: ...


PathName = str | os.PathLike[str]
Paths = PathName | Sequence[PathName]
FrameSources = Paths | Array | Sequence[Any]  # arrays have their frames along the first axis
Rows = Iterable[Any]  # of a matrix: an array, nested lists, or all the numbers in a row
Progress = Callable[[int, int], None]
Quality = Literal["fast", "standard", "best"]
# In kelvin.
LIGHTS = {"daylight": 5500, "shade": 7500, "cloudy": 6500, "flash": 5500, "tungsten": 2850}
ColorSpace = Literal["srgb", "display-p3", "adobe-rgb", "prophoto", "rec2020", "camera"]

EXTENSIONS = {"tiff": "tif", "dng": "dng", "jpeg": "jpg"}  # each is a name for its format too
MAX_SUFFIX_BYTES = 64
_DEPTHS = {"dng": (16, 32), "jpeg": (8,)}  # TIFF has them all


BALANCES = f"camera, auto, {', '.join(LIGHTS)}, none"
SLIDER = number(-100, 100)


class Purpose(enum.Enum):
    """What a result is for. Code asks this, and not the options that it follows from."""

    PICTURE = "a finished picture, to look at"
    LINEAR = "balanced linear light, to compute with"
    EDITOR = "a RAW still, for another program to develop"
    MEASUREMENT = "the sensor's own values, with nothing done to them unasked"


def _white_balance(value: Any) -> Any:
    kelvin = number(1700, 25000)
    gains = several(number(1e-3, 1e5), 3)
    for parse in (one_of("camera", "auto", *LIGHTS, "none"), gains, kelvin):
        try:
            return parse(value.rstrip("kK") if isinstance(value, str) else value)
        except (TypeError, ValueError):
            pass
    raise ValueError(f"{BALANCES}, 1700 to 25000 kelvin, or three gains above 0")


def _lens(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("the name of a lens")
    return value.strip()


def format_named(name: object) -> str | None:
    """By its own name, or by a file's extension."""
    word = str(name).strip().lower().removeprefix(".")
    return next((format for format, short in EXTENSIONS.items() if word in (format, short)), None)


def _format(value: Any) -> str:
    return one_of(*EXTENSIONS)(format_named(value))


def _suffix(value: Any) -> str:
    """What every system allows in a name, since cards and drives go from one to another."""
    is_text = isinstance(value, str) and value.isprintable()
    if not is_text or re.search(r'[/\\:*?"<>|]', value) or len(value.encode()) > MAX_SUFFIX_BYTES:
        raise ValueError(f'text of up to {MAX_SUFFIX_BYTES} bytes, with none of /\\:*?"<>|')
    return value


def _auto_or(parse: Parser) -> Parser:
    def either(value: Any) -> Any:
        try:
            return "auto" if str(value).strip().lower() == "auto" else parse(value)
        except ValueError as wanted:
            raise ValueError(f"{wanted}, or auto") from None

    return either


@dataclass(frozen=True)
class Group:
    """Declares options under one heading of `--help`."""

    title: str

    def option(
        self, default: Any, parse: Parser, metavar: str, text: str, neutral: bool = False
    ) -> Any:
        """A `neutral` option has no effect on what an output holds."""
        about = {
            "group": self.title,
            "parse": parse,
            "metavar": metavar,
            "help": text,
            "neutral": neutral,
        }
        return field(default=default, metadata=about)

    def choice(self, default: Any, choices: Sequence[Any], text: str) -> Any:
        return self.option(default, one_of(*choices), "|".join(map(str, choices)), text)

    def flag(self, text: str, neutral: bool = False) -> Any:
        return self.option(False, one_of(True, False), "", text, neutral)

    def switch(self, text: str) -> Any:
        """A flag that can also be turned off, and whose default depends on the picture."""
        return self.option(None, one_of(True, False), "", text)


FIRST = Group("Options")  # those that most runs begin with
TONE = Group("Light and look")
COLOR = Group("Color")
DETAIL = Group("Detail")
FRAMING = Group("Lens and framing")
SENSOR = Group("Sensor")
INPUT = Group("Input")
OUTPUT = Group("Output")
RUNNING = Group("Running")
MERGING = Group("Merging")
GROUPS = (
    FIRST,
    MERGING,
    TONE,
    COLOR,
    DETAIL,
    FRAMING,
    OUTPUT,
    INPUT,
    SENSOR,
    RUNNING,
)  # as `--help` lists them


def _for_python(text: str) -> Any:
    """An option that has no form on the command line."""
    return field(default=None, metadata={"help": text})


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """What a file does not say about its pixels, or says wrongly."""

    black: float | Sequence[float] | None = INPUT.option(
        None,
        several(number(-1e9, 1e10), 1, 4, 16, 36),
        "COUNTS",
        "The black level, or one for each site.",
    )
    white: float | None = INPUT.option(None, number(1e-9, 1e10), "COUNTS", "The white level.")
    pattern: str | None = INPUT.option(
        None,
        filter_pattern,
        "RGGB|mono",
        "The filter array, in 4, 16 or 36 letters. It puts a wrong tag right, and has .npy, "
        "TIFF, PNG and PGM files and dumps read as mosaics.",
    )
    matrix: Rows | None = COLOR.option(
        None, color_matrix, "A,B,...,I", "From balanced camera RGB to linear sRGB, row by row."
    )
    iso: float | None = INPUT.option(
        None, number(1e-3, 1e8), "N", "The ISO or gain of frames that state none."
    )
    exposure_time: float | str | None = INPUT.option(
        None, seconds, "SECONDS", "Of frames that state none, such as 1/125."
    )
    bits: int | None = INPUT.option(
        None, number(1, 32, int), "N", "The sensor's depth, which sets the white level."
    )
    size: str | Sequence[int] | None = INPUT.option(
        None, width_and_height, "WxH", "Read files with no header as frames of this size."
    )
    packing: Literal["none", "mipi"] = INPUT.choice(
        "none", ("none", "mipi"), "Of a dump: whole bytes for each pixel, or MIPI CSI-2's."
    )
    stride: int | None = INPUT.option(
        None, number(1, 2**31, int), "BYTES", "From one row of a dump to the next."
    )
    offset: int = INPUT.option(0, number(0, 2**40, int), "BYTES", "Before a dump's first row.")
    byte_order: Literal["little", "big"] = INPUT.choice(
        "little", ("little", "big"), "Of a dump's words."
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            unset = value is None and each.default is None
            if "parse" in each.metadata and not unset:
                object.__setattr__(
                    self, each.name, checked(each.name, value, each.metadata["parse"])
                )
        self._refuse_conflicts()

    def _refuse_conflicts(self) -> None:
        if self.packing == "mipi" and self.bits not in (8, 10, 12, 14):
            raise InputError("mipi packing needs bits of 8, 10, 12 or 14")
        if self.packing == "mipi" and self.byte_order == "big":
            raise InputError("mipi packing has no byte order")

    @property
    def overrides(self) -> "Overrides":
        """All that reading a file depends on."""
        return Overrides(**{each.name: getattr(self, each.name) for each in fields(Overrides)})

    @property
    def layout(self) -> list[str]:
        """Those of the options for headerless dumps that were given."""
        names = ("size", "packing", "stride", "offset", "byte_order")
        return [name for name in names if getattr(self, name) != getattr(Overrides, name)]


@dataclass(frozen=True, kw_only=True)
class Options(Overrides):
    """How a picture is developed."""

    preset: PathName | None = FIRST.option(
        None,
        os.fspath,
        "NAME|FILE",
        "web, print, editor, or a TOML file of options. Options given beside it overrule it.",
        True,
    )
    deblur: float | None = DETAIL.option(
        None,
        number(0, 2),
        "STRENGTH",
        "Undo the lens's blur; 1 is matched to it. Default: 1 for a finished picture, else 0.",
    )
    blur: float | None = DETAIL.option(
        None, number(0, 3), "SIGMA", "The lens's blur in pixels, in place of the one that is found."
    )
    denoise: float | Literal["auto"] | None = DETAIL.option(
        None,
        _auto_or(number(0, 4)),
        "auto|STRENGTH",
        "Remove the noise that would show, or at 1 all of it. Default: auto for a finished "
        "picture, else 0.",
    )
    noise: float | Sequence[float] | None = DETAIL.option(
        None,
        noise_terms,
        "SIGMA|A,B",
        "The noise in counts, or variance = A · signal + B, in place of the one that is found.",
    )
    upscale: Literal[1, 2] = DETAIL.choice(1, (1, 2), "Enlarge, before white balance.")
    quality: Quality | Literal["auto"] = DETAIL.choice(
        "auto",
        ("auto", *get_args(Quality)),
        "The demosaicing model. auto is fast behind a soft lens, and else standard.",
    )
    profile: PathName | None = SENSOR.option(
        None, os.fspath, "NAME|FILE", "A profile to use in place of the camera's own."
    )
    white_balance: str | float | Sequence[float] = COLOR.option(
        "camera", _white_balance, "MODE", f"{BALANCES}, KELVIN or R,G,B gains."
    )
    tint: float = COLOR.option(0.0, SLIDER, "N", "From green at −100 to magenta at 100.")
    saturation: float = COLOR.option(
        0.0, SLIDER, "N", "From gray at −100 to twice the color at 100."
    )
    gray_card: PathName | None = COLOR.option(
        None, os.fspath, "FILE", "Take the balance from this RAW frame of a gray card."
    )
    gray_region: Sequence[int] | str | None = COLOR.option(
        None,
        several(number(0, 1e6, int), 4),
        "X,Y,W,H",
        "Take the balance from this part of the gray card frame, or else of the first file.",
    )
    look: Literal["camera", "standard", "neutral"] | None = TONE.choice(
        None,
        ("camera", "standard", "neutral"),
        "Match the camera's own JPEG, or use a fixed curve, or a flat one. Default: camera.",
    )
    exposure: float | Literal["auto"] = TONE.option(
        0.0,
        _auto_or(number(-20, 20)),
        "EV|auto",
        "Stops brighter, or set from each picture's content.",
    )
    contrast: float = TONE.option(0.0, SLIDER, "N", "About middle gray, from −100 to 100.")
    highlights: float = TONE.option(0.0, SLIDER, "N", "From darker at −100 to lighter at 100.")
    shadows: float = TONE.option(0.0, SLIDER, "N", "From darker at −100 to lighter at 100.")
    linear: bool = OUTPUT.flag("No tone curve, transfer curve or brightening: sensor white is 1.")
    measure: bool = OUTPUT.flag(
        "(count − black) / (white − black) as unclipped floats, in camera RGB."
    )
    color_space: ColorSpace | None = COLOR.choice(
        None, get_args(ColorSpace), "The color space of the result. Default: srgb."
    )
    depth: Literal[8, 16, 32] | None = OUTPUT.choice(
        None, (8, 16, 32), "Bits a sample; 32 is float. Default: 16, or 32 with --measure."
    )
    sharpen: float = DETAIL.option(0.0, number(0, 4), "AMOUNT", "Output sharpening; 1 is moderate.")
    crop: bool = FRAMING.flag("Crop to the frame of the camera's own JPEG.")
    orientation: Literal["camera", "sensor"] = FRAMING.choice(
        "camera", ("camera", "sensor"), "Turn upright, or keep the sensor's rows."
    )
    resize: int | None = FRAMING.option(
        None, number(1, 65500, int), "PIXELS", "Make the long side this many pixels."
    )
    region: Sequence[int] | str | None = FRAMING.option(
        None,
        box,
        "X,Y,W,H",
        "Develop only this part of the picture that the other options give.",
    )
    fix_lens: bool = FRAMING.flag("Correct distortion, vignetting and lateral color.")
    lens: str | None = FRAMING.option(
        None, _lens, "NAME", "Correct for this lens, in place of the one that the file names."
    )
    fix_hot_pixels: bool = SENSOR.flag("Find and replace hot and dead pixels.")
    fix_chromatic_aberration: bool | None = FRAMING.switch(
        "Measure and undo lateral color fringes. Default: for a finished picture."
    )
    dark: FrameSources = SENSOR.option(
        (), frame_sources, "PATH", "A dark frame, or a folder of them, to subtract."
    )
    flat: FrameSources = SENSOR.option(
        (), frame_sources, "PATH", "A flat frame, or a folder of them, to divide by."
    )
    bias: FrameSources = SENSOR.option(
        (),
        frame_sources,
        "PATH",
        "Bias frames or dark flats: the black of flats, and of frames that no dark fits.",
    )
    threads: int | None = RUNNING.option(
        None, number(1, 1024, int), "N", "How many to use. Default: all cores.", True
    )

    def _refuse_conflicts(self) -> None:
        super()._refuse_conflicts()
        if (self.gray_card or self.gray_region) and self.white_balance != "camera":
            raise InputError("give either white_balance or a gray card or region, not both")
        if self.measure:
            self._refuse_what_measuring_leaves_out()

    def _refuse_what_measuring_leaves_out(self) -> None:
        if self.matrix is not None:
            raise InputError("measure applies no matrix; use linear for that")
        if self.fix_lens or self.lens:
            raise InputError("measure leaves what the lens did; use linear to correct it")
        if self.balances or self.tint:
            raise InputError("measure applies no white balance; use linear for that")
        if self.exposure or self.color_space not in (None, "camera"):
            raise InputError("measure takes no exposure or color space; use linear for those")

    @property
    def master_frames(self) -> dict[str, FrameSources]:
        """The options that name frames to calibrate with."""
        return {"dark": self.dark, "flat": self.flat, "bias": self.bias}

    @property
    def balances(self) -> bool:
        """Whether some balance other than the camera's is asked for."""
        return bool(
            self.white_balance not in ("camera", "none") or self.gray_card or self.gray_region
        )

    @property
    def space(self) -> ColorSpace:
        return "camera" if self.measure else self.color_space or "srgb"

    @property
    def output_depth(self) -> Literal[8, 16, 32]:
        return self.depth or (32 if self.measure else 16)

    @property
    def purpose(self) -> Purpose:
        if self.measure:
            return Purpose.MEASUREMENT
        return Purpose.LINEAR if self.linear else Purpose.PICTURE


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    """How a picture is developed and stored."""

    format: Literal["tiff", "dng", "jpeg", "tif", "jpg"] = FIRST.option(
        "tiff", _format, "|".join(EXTENSIONS), "dng is linear camera RGB, to edit as a RAW."
    )
    compression: Literal["none", "deflate", "lossless"] = OUTPUT.choice(
        "none", ("none", "deflate", "lossless"), "lossless is for DNG, and means deflate for TIFF."
    )
    jpeg_quality: int | None = OUTPUT.option(
        None, number(1, 100, int), "N", "From 1 to 100. Default: 95."
    )
    no_location: bool = OUTPUT.flag("Leave out positions, place names and addresses.")
    no_personal_data: bool = OUTPUT.flag(
        "Leave out all metadata but the camera's model, the lens and the exposure."
    )
    overwrite: bool = FIRST.flag("Replace an earlier output.", True)

    def _refuse_conflicts(self) -> None:
        super()._refuse_conflicts()
        name = self.format.upper()
        if self.format != "tiff" and self.measure:
            raise InputError(f"measure is for TIFF, not {name}")
        if self.format == "jpeg" and self.compression != "none":
            raise InputError("compression is for TIFF and DNG; JPEG takes jpeg_quality")
        if self.format == "dng" and self.compression == "deflate":
            raise InputError("deflate is for TIFF; a DNG's compression is called lossless")
        if self.format != "jpeg" and self.jpeg_quality is not None:
            raise InputError(f"jpeg_quality is for JPEG, not {name}")
        if self.format != "tiff" and self.depth not in (None, *_DEPTHS[self.format]):
            raise InputError(f"{name} cannot have a depth of {self.depth}")
        if self.format == "dng" and self.color_space not in (None, "camera"):
            raise InputError("a DNG holds camera RGB, so it takes no color space")

    @property
    def output_depth(self) -> Literal[8, 16, 32]:
        return 8 if self.format == "jpeg" else super().output_depth

    @property
    def purpose(self) -> Purpose:
        return Purpose.EDITOR if self.format == "dng" else super().purpose


@dataclass(frozen=True, kw_only=True)
class FolderOptions(OutputOptions):
    """How many files are converted."""

    suffix: str = FIRST.option(
        "", _suffix, "TEXT", "Add this to each name, so that versions can share a folder.", True
    )
    min_rating: int | None = FIRST.option(
        None, number(0, 5, int), "N", "Take only photos with at least this many stars.", True
    )
    recursive: bool = FIRST.flag("Go into subfolders, and mirror them in the output.", True)
    executor: Executor | None = _for_python("Run each file there, not on threads of this process.")
    progress: Callable[[Any, int], None] | None = _for_python(
        "Is given each result, and the total."
    )


@dataclass(frozen=True, kw_only=True)
class MergeOptions(OutputOptions):
    """How a burst is merged."""

    scale: float = MERGING.option(2.0, number(1, 8), "N", "The magnification, from 1 to 8.")
    prior: PathName | None = MERGING.option(
        None, os.fspath, "FILE", "Infer detail from this prior."
    )
    progress: Progress | None = _for_python("Is given what is done, and the total.")


@dataclass(frozen=True, kw_only=True)
class CalibrationOptions(Overrides):
    """How frames are read for a measurement or a training."""

    report: PathName | None = _for_python("A folder for plots, masters and JSON.")
    overwrite: bool = RUNNING.flag("Replace an earlier report.", True)
    progress: Progress | None = _for_python("Is given what is done, and the total.")


Record = TypeVar("Record", bound=Options)
