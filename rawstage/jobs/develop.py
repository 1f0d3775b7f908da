"""`develop` and `convert`."""

import logging
from typing import TYPE_CHECKING, Any

from rawstage.jobs.preparation import open_plan
from rawstage.options import (
    Options,
    build,
    source_and,
)
from rawstage.pipeline.order import render

if TYPE_CHECKING:
    from rawstage.core.arrays import Floats
    from rawstage.core.capture import Capture
    from rawstage.files.read.raw import Source


@source_and(Options)
def develop(source: "Source | Capture", **options: Any) -> "Floats":
    """One RAW picture as a [rows, columns, 3] array: by default 16-bit sRGB, as `convert` writes.

    `source` is a path, bytes, a binary file, an open rawpy image, or what `read` gave. The
    keywords are the fields of `Options`. Fallbacks are named on the "rawstage" logger.
    """

    plan = open_plan(source, build(Options, options))
    rendering = render(plan)
    for note in plan.notes:
        logging.getLogger("rawstage").warning(note)
    return rendering.array()
