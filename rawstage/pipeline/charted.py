"""The color matrix under one light, from a profile's charts and the camera's own matrices."""

from collections.abc import Sequence

import numpy as np

from rawstage.core.arrays import Gains, Matrix
from rawstage.core.camera_color import CameraColor, blend
from rawstage.core.records import Chart, warmth
from rawstage.core.spaces import white_of

DAYLIGHT_FROM = 4800.0  # kelvin; a camera's daylight matrix holds for any light that is cooler
SAME_KIND = 0.15  # in warmth: a chart this near one of the camera's lights takes its place


def chart_share(camera: CameraColor, charts: Sequence[Chart], gains: Gains) -> float:
    """How far the charts speak for the light that these gains balance, from 0 to 1.

    Between charts, wholly. Beyond them they give way to the camera's own matrix, if that was
    measured under a light on that side: a tungsten chart says nothing about daylight.
    """
    if not charts:
        return 0.0
    coolest = min(chart.warmth for chart in charts)
    warmest = max(chart.warmth for chart in charts)
    points = [(coolest, 1.0), (warmest, 1.0)]
    for illuminant in camera.illuminants:
        place = warmth(camera.gains_for(white_of(min(illuminant.kelvin, DAYLIGHT_FROM))))
        is_daylight = illuminant.kelvin >= DAYLIGHT_FROM
        if place < coolest - SAME_KIND or (place > warmest + SAME_KIND and not is_daylight):
            points.append((place, 0.0))
    places, shares = zip(*sorted(points), strict=True)
    return float(np.interp(warmth(gains), places, shares))


def matrix_for(camera: CameraColor, charts: Sequence[Chart], gains: Gains) -> Matrix:
    """To sRGB, under the light that these gains balance."""
    share = chart_share(camera, charts, gains)
    if share == 0:
        return camera.to_srgb(gains)
    ordered = sorted(charts, key=lambda chart: chart.warmth)
    places = [chart.warmth for chart in ordered]
    measured = blend(warmth(gains), places, [chart.to_srgb for chart in ordered])
    return share * measured + (1 - share) * camera.to_srgb(gains)
