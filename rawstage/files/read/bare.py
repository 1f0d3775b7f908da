"""Bare mosaics, as industrial cameras save them: `.npy`, or a TIFF of one channel."""

import io

import numpy as np
import tifffile

from rawstage.core.arrays import Floats
from rawstage.core.capture import Capture, Levels
from rawstage.core.cfa import Cfa
from rawstage.errors import FileError, RawstageError, cause
from rawstage.files.read.dng import directories
from rawstage.files.read.raw import check_size


def bare_mosaic(data: bytes) -> Floats | None:
    """None for any other kind of file."""
    try:
        if data.startswith(b"\x93NUMPY"):
            return np.load(io.BytesIO(data), allow_pickle=False)
        with directories(data) as pages:
            if len(pages) != 1 or pages[0].photometric != tifffile.PHOTOMETRIC.MINISBLACK:
                return None
            check_size(pages[0].imagelength, pages[0].imagewidth)
            return pages[0].asarray()
    except RawstageError:
        raise
    except Exception as error:
        raise FileError(f"cut short or damaged ({cause(error)})") from error


def bare_capture(mosaic: Floats, pattern: str | None, white: float | None) -> Capture:
    mosaic = mosaic[..., 0] if mosaic.shape[2:] == (1,) else mosaic
    if mosaic.ndim != 2 or min(mosaic.shape) < 2 or mosaic.dtype.kind not in "uif":
        raise FileError(f"not a mosaic: {mosaic.dtype} of shape {mosaic.shape}")
    check_size(*mosaic.shape)
    if pattern is None or white is None:
        # A 12-bit sensor in a 16-bit file would otherwise come out nearly black.
        raise FileError("a bare mosaic needs --pattern and --white (and --black, unless it is 0)")
    if not np.isfinite([mosaic.min(), mosaic.max()]).all():
        raise FileError("the mosaic holds NaN or infinity")
    return Capture(np.ascontiguousarray(mosaic), Cfa(pattern), Levels.uniform(0, white))
