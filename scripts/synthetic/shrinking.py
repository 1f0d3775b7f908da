"""Full-color truth from a Bayer RAW file, which no demosaicer has shaped."""

import numpy as np
from PIL import Image

from rawstage.core.capture import Capture
from rawstage.core.cfa import RED, RGGB
from rawstage.isp.sensor.planes import normalized

MARGIN = 8


def rggb(capture: Capture) -> np.ndarray:
    """The normalized mosaic, from its first red sample on."""
    top, left = capture.require_cfa().first(RED)
    return normalized(capture)[top:, left:]


def shrunk_rgb(capture: Capture, shrink: float = 3.0) -> np.ndarray:
    """[rows, columns, 3]: each plane of the mosaic, shrunk onto one common grid."""
    mosaic = rggb(capture)
    rows, columns = (int((side - 2 * MARGIN) / shrink) for side in mosaic.shape)
    planes = []
    for site, plane in zip(RGGB.sites(), RGGB.planes(mosaic), strict=True):
        left = (MARGIN + 0.5 - site.column) / 2
        top = (MARGIN + 0.5 - site.row) / 2
        box = (left, top, left + columns * shrink / 2, top + rows * shrink / 2)
        planes.append(
            np.asarray(Image.fromarray(plane).resize((columns, rows), Image.LANCZOS, box))
        )
    red, green, other_green, blue = planes
    return np.dstack([red, (green + other_green) / 2, blue])
