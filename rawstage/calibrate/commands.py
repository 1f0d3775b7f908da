"""The public function that measures a chart into a camera's profile."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from rawstage.calibrate.measure.chart import measure_chart
from rawstage.calibrate.reports import plot_chart
from rawstage.calibrate.session import Common, Figures, Session, merged
from rawstage.core.colorchecker import CLASSIC, CLASSIC_LAB
from rawstage.errors import naming
from rawstage.files.read.references import read_references
from rawstage.options import Options, PathName, Paths, checked, number, several
from rawstage.pipeline.corrections import Masters
from rawstage.pipeline.plan import plan_for
from rawstage.profiles import storage
from rawstage.profiles.figures import chart_figures
from rawstage.profiles.format import Profile

SAME_LIGHT = 0.1  # in warmth: about 400 K in daylight


def chart(
    paths: Paths,
    profile: PathName,
    *,
    corners: Any = None,
    reference: PathName | None = None,
    **common: Unpack[Common],
) -> Figures:
    """Balance and matrix from a ColorChecker, one picture for each light.

    `corners` are four x, y pairs in the default output. `reference` is a CSV or CGATS file.
    """
    session = Session(profile, common)
    references = CLASSIC_LAB if reference is None else read_references(Path(reference))
    if corners is not None:
        listed = (
            corners.replace(";", " ").replace(",", " ").split()
            if isinstance(corners, str)
            else np.ravel(corners)
        )
        corners = np.reshape(checked("corners", listed, several(number(-1e5, 1e6), 8)), (4, 2))
    frames, fits = session.frames(paths, one_body=False), []
    for path, capture in frames:
        plan = plan_for(
            capture,
            Options(profile=storage.GENERIC),
            Masters(session.known.darks, session.known.flats),
        )
        with naming(path):
            fits.append(measure_chart(plan, references, corners))

    def change(old: Profile) -> Profile:
        charts = old.charts
        for fit in fits:
            charts = merged(charts, [fit.chart], lambda a, b: abs(a.warmth - b.warmth) < SAME_LIGHT)
        return replace(old, charts=charts)

    rows = []
    for fit in fits:
        errors = np.column_stack([fit.before, fit.after, fit.left_out])
        means = dict(
            zip(("before", "after", "leave_one_out"), errors.mean(0).tolist(), strict=True)
        )
        patches = dict(zip(CLASSIC, errors.round(2).tolist(), strict=True))
        rows.append(
            dict(chart_figures(fit.chart)) | {"mean_delta_e": means, "patch_delta_e": patches}
        )
    values = session.save("chart", frames.camera, change, {"charts": rows})
    if session.report:
        for index, fit in enumerate(fits, 1):
            plot_chart(session.report, fit, index)
    return values
