"""A chart's reference colors: the maker's, or a user's own from CSV or CGATS."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from rawstage.core.arrays import Floats
from rawstage.core.cielab import srgb_to_lab, xyz_to_lab
from rawstage.core.colorchecker import CLASSIC, CLASSIC_LAB
from rawstage.core.spaces import SRGB_CURVE
from rawstage.errors import FileError, naming
from rawstage.files.read.contents import contents

PATCHES, MAX_BYTES = 24, 2**20
SAME_PATCH = 30  # no copy of the chart is this far, in CIELAB, from the maker's values
_PREFIX = re.compile(r"^(cie)?(lab|xyz|s?rgb)?(?=.)|d50$")


def _rows(text: str) -> list[tuple[int, list[str]]]:
    """The cells of each line that has any, with its number."""
    lines = text.splitlines()
    if "BEGIN_DATA_FORMAT" in text and not re.search(r"BEGIN_DATA_FORMAT\"?[,;]", text):
        rows = [shlex.split(line.replace("'", ""), comments=True) for line in lines]
    else:
        # Decimal commas and titles mislead csv.Sniffer; a table has its delimiter on every row.
        marks = [
            mark for mark in "\t;|," if sum(line.count(mark) > 1 for line in lines) >= PATCHES // 2
        ]
        rows = (
            list(csv.reader(lines, delimiter=marks[0], skipinitialspace=True))
            if marks
            else [line.split() for line in lines]
        )
    cleaned = ([cell.strip() for cell in row] for row in rows)
    return [
        (number, row)
        for number, row in enumerate(cleaned, 1)
        if any(row) and not row[0].startswith("#")
    ]


def _number(cell: str) -> float | None:
    cell = cell.replace("−", "-").replace(",", ".").lstrip("'")
    return float(cell) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", cell) else None


def _columns(header: list[str]) -> tuple[str, list[int]] | None:
    names = [_PREFIX.sub("", re.sub(r"\(.*\)|[\W_]", "", cell.casefold())) for cell in header]
    for kind in ("lab", "xyz", "rgb"):
        if set(kind) <= set(names):
            first = names.index(kind[0])  # "b" is in two kinds: take the one nearest the first
            nearest = sorted(range(len(names)), key=lambda index: abs(index - first - 1))
            return kind, [next(index for index in nearest if names[index] == each) for each in kind]
    return None


def _table(rows: list[tuple[int, list[str]]]) -> tuple[str, Floats]:
    headers = [(index, found) for index, (_, row) in enumerate(rows) if (found := _columns(row))]
    if not headers:
        raise FileError("found no header row that names L, a, b or X, Y, Z or R, G, B columns")
    start, (kind, columns) = headers[0]
    values = []
    for number, row in rows[start + 1 :]:
        cells = [row[column] if column < len(row) else "" for column in columns]
        numbers = [_number(cell) for cell in cells]
        if None not in numbers and not row[0].casefold().startswith(("total", "mean", "average")):
            values.append(numbers)
        elif None in numbers and numbers.count(None) < 3 and "_" not in row[0] + "".join(cells):
            raise FileError(f"line {number}: {cells[numbers.index(None)]!r:.40} is not a number")
    if len(values) != PATCHES:
        raise FileError(f"holds {len(values)} colors, where the chart has {PATCHES}")
    return kind, np.array(values, float)


def read_references(path: Path) -> Floats:
    """CIELAB in the chart's reading order, whatever the order of the file's rows."""
    from scipy.optimize import linear_sum_assignment

    with naming(path):
        data = contents(path)
        text = from_bytes(data).best() if len(data) <= MAX_BYTES else None
        if text is None:
            raise FileError("not a CSV or CGATS text file; save a workbook as CSV first")
        try:
            kind, values = _table(_rows(str(text)))
        except (csv.Error, ValueError) as error:
            raise FileError(f"not a CSV or CGATS table ({error})") from error
        if kind == "xyz":
            values = xyz_to_lab(values / (100 if values.max() > 2 else 1))
        elif kind == "rgb":
            values = srgb_to_lab(SRGB_CURVE.decode(values / (255 if values.max() > 2 else 1)))
        distances = np.linalg.norm(CLASSIC_LAB[:, None] - values, axis=-1).clip(0, 1e6)
        patches, order = linear_sum_assignment(distances**2)
        if distances[patches, order].max() > SAME_PATCH:
            name = list(CLASSIC)[distances[patches, order].argmax()]
            raise FileError(f"not the colors of a ColorChecker: none is near its {name}")
    return values[order]
