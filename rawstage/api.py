"""`develop` and `convert`."""

import logging
from typing import TYPE_CHECKING, Any

from rawstage.options import (
    FolderOptions,
    Options,
    PathName,
    Paths,
    build,
    source_and,
    sources_output_and,
)

if TYPE_CHECKING:
    from rawstage.capture import Capture
    from rawstage.files.raw import Source
    from rawstage.regions import Image
    from rawstage.targets import Result


@source_and(Options)
def develop(source: "Source | Capture", **options: Any) -> "Image":
    """One RAW picture as a [rows, columns, 3] array: by default 16-bit sRGB, as `convert` writes.

    `source` is a path, bytes, a binary file, an open rawpy image, or what `read` gave. The
    keywords are the fields of `Options`. Fallbacks are named on the "rawstage" logger.
    """
    from rawstage import pipeline
    from rawstage.preparation import open_frame

    frame = open_frame(source, build(Options, options))
    rendering = pipeline.develop(frame)
    for note in frame.notes:
        logging.getLogger("rawstage").warning(note)
    return rendering.array()


@sources_output_and(FolderOptions)
def convert(paths: Paths, out: PathName, **options: Any) -> "list[Result]":
    """Convert files and folders into the folder `out`, with one result for each file.

    The keywords are the fields of `FolderOptions`. A bad file raises nothing: see its result.
    """
    from rawstage.batch import convert_all

    return convert_all(paths, out, build(FolderOptions, options))
