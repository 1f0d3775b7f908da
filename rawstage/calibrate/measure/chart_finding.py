"""Finds the 24 patches of a ColorChecker in a picture, however it is turned or bent."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from rawstage.core.arrays import Floats
from rawstage.core.cielab import lab_to_srgb
from rawstage.core.colorchecker import CLASSIC_LAB
from rawstage.errors import CalibrationError, extra
from rawstage.isp.geometry import sample

GRID = np.mgrid[:4, :6].reshape(2, -1).T[:, ::-1] + 0.5  # column and row of each patch's center
PROBE = np.mgrid[-3:4, -3:4].reshape(2, -1).T / 3  # points of a square, from -1 to 1
AROUND = np.mgrid[-16:17, -16:17].reshape(2, -1).T / 16
SAMPLED, TESTED = 0.18, 0.25  # half widths, in patch pitches, that are measured and must be even
INSETS = (-0.5, -0.1, 0, 0.15, 0.3, 0.5)  # how far outside the patches the corners may lie
MAX_MISFIT = 0.12
_TONES = np.sqrt(lab_to_srgb(CLASSIC_LAB).clip(0.01))


@dataclass(frozen=True)
class Layout:
    """Maps chart coordinates, in patches, to pixels."""

    homography: Floats
    nudges: Floats  # [24, 2]: each patch's own offset, for lens distortion

    def points(self, reach: float, offsets: Floats = PROBE) -> Floats:
        """[24, n, 2]: column and row."""
        places = (GRID + self.nudges)[:, None] + reach * offsets
        projected = places @ self.homography[:, :2].T + self.homography[:, 2]
        return projected[..., :2] / projected[..., 2:]

    def samples(self, picture: Floats, reach: float, offsets: Floats = PROBE) -> Floats:
        columns, rows = np.moveaxis(self.points(reach, offsets), -1, 0)
        return np.stack([sample(plane, rows, columns) for plane in picture], -1)


def _homography(sources: Floats, targets: Floats) -> Floats:
    rows = []
    for (x, y), (u, v) in zip(sources, targets, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.lstsq(np.array(rows), targets.ravel())[0], 1).reshape(3, 3)


def _misfits(layout: Layout, tones: Floats) -> Floats:
    """How far each patch is from the chart's colors, under the best matrix, or from being even."""
    samples = layout.samples(tones, TESTED).astype(float)
    colors = np.column_stack([samples.mean(1), np.ones(len(GRID))])
    error = colors @ np.linalg.lstsq(colors, _TONES, 1e-4)[0] - _TONES
    return (
        np.abs(error).max(1) / (0.5 + _TONES.max(1))
        + samples.std(1).mean(1) / (samples.mean() + 1e-9) / 2
    )


def _centroids(layout: Layout, tones: Floats) -> tuple[Floats, Floats]:
    """The middle of the even area around each patch's present center, and how far to trust it."""
    samples = layout.samples(tones, 0.8, AROUND).reshape(len(GRID), 33, 33, 3)
    middles = np.median(samples[:, 13:20, 13:20], (1, 2), keepdims=True)
    alike = np.abs(samples - middles).max(-1) < 0.15 * middles.max(-1)
    offsets, trust = np.zeros_like(GRID), np.full(len(GRID), 0.01)
    for patch, mask in enumerate(alike):
        labels = ndimage.label(ndimage.binary_opening(mask, np.ones((3, 3))))[0]
        area = (labels == labels[16, 16]).ravel()
        if labels[16, 16] and area.mean() < 0.5:  # black runs on into the frame around it
            offsets[patch], trust[patch] = 0.8 * AROUND[area].mean(0), 1
    return offsets, trust


def _refined(layout: Layout, tones: Floats) -> Layout:
    """Moves the patches onto their even areas, along one smooth bend."""
    x, y = (GRID - (3, 2)).T / 3
    basis = np.column_stack([x**i * y**j for i, j in product(range(4), repeat=2) if i + j < 4])
    for _ in range(4):
        offsets, trust = _centroids(layout, tones)
        centers = Layout(layout.homography, layout.nudges + offsets).points(0)[:, 0]
        homography = _homography(GRID, centers)
        back = np.linalg.solve(homography, np.vstack([centers.T, np.ones(len(GRID))]))
        nudges = ((back[:2] / back[2]).T - GRID) * trust[:, None]
        layout = Layout(homography, basis @ np.linalg.lstsq(basis * trust[:, None], nudges)[0])
    return layout


def _detections(tones: Floats) -> list[Floats]:
    cv2 = extra("cv2", "chart")
    boxes = []
    for side in (1000, 1600, 600):
        zoom = min(side / max(tones.shape), 1)
        small = cv2.resize(
            tones.transpose(1, 2, 0), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA
        )
        small = (small * 255 / (np.quantile(small, 0.98) + 1e-9)).clip(0, 255).astype(np.uint8)
        for mirrored in (False, True):
            detector = cv2.mcc.CCheckerDetector.create()
            detector.setColorChartType(cv2.mcc.MCC24)
            if detector.process(np.ascontiguousarray(small[:, :: -1 if mirrored else 1, ::-1]), 2):
                for found in detector.getListColorChecker():
                    box = np.array(found.getBox(), float)
                    box[:, 0] = small.shape[1] - 1 - box[:, 0] if mirrored else box[:, 0]
                    boxes.append(box / zoom)
                break
    return boxes


def find_chart(rgb: Floats, corners: Floats | None) -> Layout:
    """In balanced linear [rows, columns, 3]. `corners` are columns and rows, in any order."""
    tones = ndimage.uniform_filter(np.sqrt(rgb.clip(0)).transpose(2, 0, 1), (1, 3, 3))
    layouts = []
    for box in _detections(tones) if corners is None else [corners]:
        if np.linalg.svd(box - box.mean(0))[1][1] < 12:
            raise CalibrationError("the chart's corners lie on one line, or too close together")
        around = box[np.argsort(np.arctan2(*(box - box.mean(0)).T))]
        for inset, turn, way in product(INSETS, range(4), (1, -1)):
            outline = np.array([(0, 0), (6, 0), (6, 4), (0, 4)]) + inset * np.array(
                [(-1, -1), (1, -1), (1, 1), (-1, 1)]
            )
            layouts.append(Layout(_homography(outline, np.roll(around[::way], turn, 0)), 0 * GRID))
    if not layouts:
        raise CalibrationError(
            "found no ColorChecker with all 24 patches in view; if one is there, give its --corners"
        )
    layouts.sort(key=lambda each: _misfits(each, tones).mean())
    layout = min(
        (_refined(each, tones) for each in layouts[:3]), key=lambda e: _misfits(e, tones).mean()
    )
    points = layout.points(SAMPLED)
    outside = ((points < 0) | (points > np.subtract(rgb.shape[1::-1], 1))).any((1, 2))
    if outside.any():
        raise CalibrationError(
            f"patches are missing: {outside.sum()} of the 24 lie outside the frame"
        )
    misfits = _misfits(layout, tones)
    if np.median(misfits) > MAX_MISFIT or misfits.max() > 2 * MAX_MISFIT:
        raise CalibrationError(
            f"patches are missing, covered or in glare: the worst is number {misfits.argmax() + 1}"
        )
    return layout
