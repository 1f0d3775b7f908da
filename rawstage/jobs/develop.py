"""`develop`: one picture, as an array."""

import logging
from typing import Any

from rawstage.core.arrays import Pixels
from rawstage.core.capture import Capture
from rawstage.core.keywords import with_options
from rawstage.files.read.raw import Source
from rawstage.jobs.preparation import open_plan
from rawstage.options import Options
from rawstage.pipeline.order import render
from rawstage.runtime import forks
from rawstage.settings import build


@with_options(Options)
@forks.delayed()
def develop(source: Source | Capture, **options: Any) -> Pixels:
    """Develop one RAW picture, as `convert` would. Fallbacks are named on the "rawstage" logger.

    Args:
        source: A path, bytes, a binary file, an open rawpy image, or what `read` gave. Or an
            array or tensor of counts, with `pattern`, `black` and `white`: a mosaic of
            [rows, columns], or camera RGB of [rows, columns, 3].

    Returns:
        [rows, columns, 3], by default 16-bit sRGB. With `depth=32`, floats with white at 1.

    Example:
        >>> picture = rawstage.develop("photo.dng", exposure=0.5, depth=8)
        >>> picture.ndim, picture.dtype
        (3, dtype('uint8'))
    """
    plan = open_plan(source, build(Options, options))
    for note in plan.notes:
        logging.getLogger("rawstage").warning(note)
    return render(plan).array()
