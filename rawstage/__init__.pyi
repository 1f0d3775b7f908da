# Written by scripts/write_stub.py: edit options.py or the function, and run that.
from collections.abc import Sequence
from typing import Literal

from rawstage import calibrate as calibrate
from rawstage import profiles as profiles
from rawstage import stages as stages
from rawstage.calibrate.training.command import train as train
from rawstage.core.arrays import Pixels
from rawstage.core.capture import Capture as Capture
from rawstage.errors import CalibrationError as CalibrationError
from rawstage.errors import FileError as FileError
from rawstage.errors import InputError as InputError
from rawstage.errors import ProfileError as ProfileError
from rawstage.errors import RawstageError as RawstageError
from rawstage.files.read.raw import Source
from rawstage.files.read.sources import read as read
from rawstage.jobs.compare import compare as compare
from rawstage.jobs.convert import convert as convert
from rawstage.jobs.demosaic import demosaic as demosaic
from rawstage.jobs.demosaic import upscale as upscale
from rawstage.jobs.info import info as info
from rawstage.jobs.limits import limits as limits
from rawstage.jobs.merge import merge as merge
from rawstage.jobs.naming import Result as Result
from rawstage.jobs.prior import learn_prior as learn_prior
from rawstage.jobs.upscale import upscale_files as upscale_files
from rawstage.options import ColorSpace, PathName, Paths, Pattern, Quality
from rawstage.options import FolderOptions as FolderOptions
from rawstage.options import MergeOptions as MergeOptions
from rawstage.options import Options as Options
from rawstage.options import OutputOptions as OutputOptions
from rawstage.plugins.rawpy import postprocess as postprocess
from rawstage.stages import Stages

__version__: str

def develop(
    source: Source | Capture,
    *,
    quality: Quality = "standard",
    upscale: Literal[1, 2] = 1,
    denoise: float = 0.0,
    profile: PathName | None = None,
    white_balance: str | float | Sequence[float] = "camera",
    gray_card: PathName | None = None,
    gray_region: Sequence[int] | str | None = None,
    exposure: float | Literal["auto"] = 0.0,
    linear: bool = False,
    measure: bool = False,
    color_space: ColorSpace | None = None,
    depth: Literal[8, 16, 32] | None = None,
    sharpen: float = 0.0,
    crop: bool = False,
    orientation: Literal["camera", "sensor"] = "camera",
    fix_hot_pixels: bool = False,
    fix_chromatic_aberration: bool = False,
    dark: Paths = (),
    flat: Paths = (),
    black: float | Sequence[float] | None = None,
    white: float | None = None,
    pattern: Pattern | None = None,
    threads: int | None = None,
) -> Pixels:
    """Develop one RAW picture, as `convert` would. Fallbacks are named on the "rawstage" logger.

    Args:
        source: A path, bytes, a binary file, an open rawpy image, or what `read` gave.

    Returns:
        [rows, columns, 3], by default 16-bit sRGB. With `depth=32`, floats with white at 1.

    Example:
        >>> picture = rawstage.develop("photo.dng", exposure=0.5, depth=8)
        >>> picture.ndim, picture.dtype
        (3, dtype('uint8'))

    Keyword Args:
        quality: The demosaicing model.
        upscale: Enlarge, before white balance.
        denoise: Remove noise while demosaicing; 1 is matched to the noise.
        profile: A profile to use in place of the camera's own.
        white_balance: camera, auto, daylight, none, KELVIN or R,G,B gains.
        gray_card: Take the balance from this RAW frame of a gray card.
        gray_region: Take the balance from this part of the gray card frame, or else of the
            first file.
        exposure: Stops brighter, or set from each picture's content.
        linear: No tone curve, transfer curve or brightening: sensor white is 1.
        measure: (count − black) / (white − black) as unclipped floats, in camera RGB.
        color_space: The color space of the result. Default: srgb.
        depth: Bits a sample; 32 is float. Default: 16, or 32 with --measure.
        sharpen: Output sharpening; 1 is moderate.
        crop: Crop to the frame of the camera's own JPEG.
        orientation: Turn upright, or keep the sensor's rows.
        fix_hot_pixels: Find and replace hot and dead pixels.
        fix_chromatic_aberration: Measure and undo lateral color fringes.
        dark: A dark frame, or a folder of them, to subtract.
        flat: A flat frame, or a folder of them, to divide by.
        black: The black level, or one for each site.
        white: The white level.
        pattern: Read .npy and one-channel TIFF files as mosaics of this pattern.
        threads: How many to use. Default: all cores.
    """

def stages_for(
    source: Source | Capture,
    *,
    quality: Quality = "standard",
    upscale: Literal[1, 2] = 1,
    denoise: float = 0.0,
    profile: PathName | None = None,
    white_balance: str | float | Sequence[float] = "camera",
    gray_card: PathName | None = None,
    gray_region: Sequence[int] | str | None = None,
    exposure: float | Literal["auto"] = 0.0,
    linear: bool = False,
    measure: bool = False,
    color_space: ColorSpace | None = None,
    depth: Literal[8, 16, 32] | None = None,
    sharpen: float = 0.0,
    crop: bool = False,
    orientation: Literal["camera", "sensor"] = "camera",
    fix_hot_pixels: bool = False,
    fix_chromatic_aberration: bool = False,
    dark: Paths = (),
    flat: Paths = (),
    black: float | Sequence[float] | None = None,
    white: float | None = None,
    pattern: Pattern | None = None,
    threads: int | None = None,
) -> Stages:
    """Read a source as `develop` does, and give its stages to call one by one.

    Args:
        source: As for `develop`.

    Example:
        >>> stages = rawstage.stages_for("photo.dng")
        >>> stages.demosaic(stages.levels() - 0.002).dtype
        dtype('float32')

    Keyword Args:
        quality: The demosaicing model.
        upscale: Enlarge, before white balance.
        denoise: Remove noise while demosaicing; 1 is matched to the noise.
        profile: A profile to use in place of the camera's own.
        white_balance: camera, auto, daylight, none, KELVIN or R,G,B gains.
        gray_card: Take the balance from this RAW frame of a gray card.
        gray_region: Take the balance from this part of the gray card frame, or else of the
            first file.
        exposure: Stops brighter, or set from each picture's content.
        linear: No tone curve, transfer curve or brightening: sensor white is 1.
        measure: (count − black) / (white − black) as unclipped floats, in camera RGB.
        color_space: The color space of the result. Default: srgb.
        depth: Bits a sample; 32 is float. Default: 16, or 32 with --measure.
        sharpen: Output sharpening; 1 is moderate.
        crop: Crop to the frame of the camera's own JPEG.
        orientation: Turn upright, or keep the sensor's rows.
        fix_hot_pixels: Find and replace hot and dead pixels.
        fix_chromatic_aberration: Measure and undo lateral color fringes.
        dark: A dark frame, or a folder of them, to subtract.
        flat: A flat frame, or a folder of them, to divide by.
        black: The black level, or one for each site.
        white: The white level.
        pattern: Read .npy and one-channel TIFF files as mosaics of this pattern.
        threads: How many to use. Default: all cores.
    """
