"""Finds grids of even, four-sided patches in a picture: the places where a chart may be."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage, spatial

from rawstage.core.arrays import Floats, Integers, Mask

EVENNESS = (0.03, 0.06, 0.12)  # the steps in tone that a patch may hold, as shares of its tone
MIN_AREA = 9  # pixels
MAX_ELONGATION = 2.5
SQUARENESS = 0.15  # how far a patch's area may be from that of a parallelogram with its moments
AREA_RATIO = 3.0  # between the patches of one grid
NEIGHBORS = 48  # that may belong to a patch's grid
OFF_GRID = 0.2  # in pitches
MIN_PATCHES = 7


@dataclass(frozen=True)
class Grid:
    homography: Floats  # from cells to pixels
    cells: Integers  # [n, 2]: those in which a patch was found


def homography(sources: Floats, targets: Floats) -> Floats:
    """The best projective map between two [n, 2] lists of points."""
    rows = []
    for (x, y), (u, v) in zip(sources, targets, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.lstsq(np.array(rows), targets.ravel())[0], 1).reshape(3, 3)


def projected(points: Floats, matrix: Floats) -> Floats:
    """[..., 2] through a projective map."""
    result = points @ matrix[:, :2].T + matrix[:, 2]
    return result[..., :2] / result[..., 2:]


def _unevenness(tones: Floats) -> Floats:
    down, across = np.gradient(tones, axis=(1, 2))
    return np.hypot(down, across).max(0) / (tones.max(0) + 0.2 * tones.mean() + 1e-9)


def _patches(even: Mask) -> tuple[Floats, Floats]:
    """The column and row of the middle of each four-sided area, and its size in pixels."""
    labels = ndimage.label(ndimage.binary_opening(even, np.ones((2, 2))))[0]
    y, x = np.nonzero(labels)
    labels = labels[y, x]
    areas = np.bincount(labels, minlength=1).clip(1)
    middle_x, middle_y, xx, yy, xy = (
        np.bincount(labels, each, minlength=1) / areas for each in (x, y, x * x, y * y, x * y)
    )
    xx += 1 / 12 - middle_x**2
    yy += 1 / 12 - middle_y**2
    xy -= middle_x * middle_y
    spread = np.sqrt((xx * yy - xy**2).clip(1e-9))
    compact = (xx + yy) / spread < MAX_ELONGATION + 1 / MAX_ELONGATION
    kept = (areas >= MIN_AREA) & compact & (np.abs(areas / (12 * spread) - 1) < SQUARENESS)
    return np.column_stack([middle_x, middle_y])[kept], areas[kept]


def _grown(points: Floats, steps: Floats) -> tuple[Grid, Integers] | None:
    """The grid through the first point with these two steps, and the points that lie on it."""
    matrix = np.vstack([np.column_stack([*steps, points[0]]), (0, 0, 1)])
    for reach in (2, 3, 6):
        places = projected(points, np.linalg.pinv(matrix))
        cells = places.round()
        near = (np.abs(places - cells).max(1) < OFF_GRID) & (np.abs(cells).max(1) <= reach)
        if near.sum() < 4 or np.linalg.matrix_rank(cells[near]) < 2:
            return None
        if near.sum() >= MIN_PATCHES:
            matrix = homography(cells[near], points[near])
    if near.sum() < MIN_PATCHES:
        return None
    return Grid(matrix, cells[near].astype(int)), np.flatnonzero(near)


def _spans_a_cell(steps: Floats, area: float) -> bool:
    """Whether two steps can be the sides of the cell around a patch of this area."""
    lengths = np.hypot(*steps.T)
    cell = abs(np.linalg.det(steps))
    square = cell > 0.8 * lengths.prod() and lengths.max() < 1.8 * lengths.min()
    return bool(square and area < cell < 10 * area)


def grids(tones: Floats) -> Iterator[Grid]:
    """In [channels, rows, columns], at that resolution."""
    unevenness = _unevenness(tones)
    for limit in EVENNESS:
        points, areas = _patches(unevenness < limit)
        if len(points) < MIN_PATCHES:
            continue
        nearest = spatial.cKDTree(points).query(points, min(NEIGHBORS, len(points)))[1]
        taken = np.zeros(len(points), bool)
        for seed, around in enumerate(nearest):
            ratios = areas[around] / areas[seed]
            around = around[(ratios < AREA_RATIO) & (ratios > 1 / AREA_RATIO)]
            if taken[seed] or len(around) < MIN_PATCHES:
                continue
            for pair in combinations(around[1:4], 2):
                steps = points[list(pair)] - points[seed]
                found = _spans_a_cell(steps, areas[seed]) and _grown(points[around], steps)
                if found:
                    taken[around[found[1]]] = True
                    yield found[0]
                    break
