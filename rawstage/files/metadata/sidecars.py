"""Finds the XMP files that photo editors keep beside a picture."""

import os
from pathlib import Path


def sidecar_paths(source: Path) -> list[Path]:
    """Adobe's a.xmp, then the a.nef.xmp of darktable and digiKam, which overrules it."""
    found = []
    for stem in dict.fromkeys((os.path.splitext(source)[0], os.fspath(source))):
        names = (stem + suffix for suffix in (".xmp", ".XMP"))
        if name := next(filter(os.path.isfile, names), None):
            found.append(Path(name))
    return found
