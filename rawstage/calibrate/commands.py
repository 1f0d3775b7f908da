"""The public functions that measure a camera into its profile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from rawstage.calibrate.measure.chart import measure_chart
from rawstage.calibrate.measure.dark import measure_darks
from rawstage.calibrate.measure.flat import measure_flats
from rawstage.calibrate.measure.noise import measure_noise
from rawstage.calibrate.measure.sharpness import find_edges, typical
from rawstage.calibrate.reports import plot_chart, plot_sharpness
from rawstage.calibrate.session import Common, Figures, Session
from rawstage.core.colorchecker import CLASSIC, CLASSIC_LAB
from rawstage.errors import naming
from rawstage.files.read.references import read_references
from rawstage.isp.sensor.matching import same_optics, same_setting
from rawstage.options import Options, PathName, Paths, checked, number, several
from rawstage.pipeline.corrections import Masters
from rawstage.pipeline.plan import plan_for
from rawstage.profiles import storage
from rawstage.profiles.format import Profile
from rawstage.profiles.overview import figures
from rawstage.profiles.plots import plot_dark, plot_flat, plot_noise

SAME_LIGHT = 0.1  # in warmth: about 400 K in daylight


def _merged(old: Sequence[Any], new: Sequence[Any], same: Callable[[Any, Any], bool]) -> Any:
    return (*(each for each in old if not any(same(each, other) for other in new)), *new)


def dark(paths: Paths, profile: PathName, **common: Unpack[Common]) -> Figures:
    """Master darks, from two or more capped frames at each ISO and exposure time."""
    session = Session(profile, common)
    darks = measure_darks(frames := session.frames(paths), least=2)

    def change(old: Profile) -> Profile:
        return replace(
            old,
            darks=_merged(old.darks, darks, lambda a, b: a.size == b.size and same_setting(a, b)),
        )

    values = session.save("dark", frames.camera, change, {"darks": list(map(figures, darks))})
    if session.report:
        for each in darks:
            plot_dark(session.report, each)
    return values


def flat(paths: Paths, profile: PathName, **common: Unpack[Common]) -> Figures:
    """Master flats, from evenly lit frames at each lens setting."""
    session = Session(profile, common)
    flats = measure_flats(frames := session.frames(paths), session.known.darks)

    def change(old: Profile) -> Profile:
        return replace(
            old,
            flats=_merged(old.flats, flats, lambda a, b: a.size == b.size and same_optics(a, b)),
        )

    values = session.save("flat", frames.camera, change, {"flats": list(map(figures, flats))})
    if session.report:
        for index, each in enumerate(flats, 1):
            plot_flat(session.report, each, index)
    return values


def noise(paths: Paths, profile: PathName, **common: Unpack[Common]) -> Figures:
    """Noise for each ISO, from pairs of like frames or from ordinary photos."""
    session = Session(profile, common)
    transfers = measure_noise(frames := session.frames(paths))

    def change(old: Profile) -> Profile:
        new = [each.noise for each in transfers]
        return replace(old, noise=_merged(old.noise, new, lambda a, b: a.iso == b.iso))

    rows = [
        figures(each.noise)
        | {"a_counts": np.multiply(each.noise.a, each.span).tolist()}
        | {"b_counts": np.multiply(each.noise.b, each.span**2).tolist()}
        | {"from": f"{each.pairs} pair(s)" if each.pairs else "single photos"}
        for each in transfers
    ]
    values = session.save("noise", frames.camera, change, {"noise": rows})
    if session.report:
        for each in transfers:
            plot_noise(session.report, each.noise, each.points)
    return values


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
            charts = _merged(
                charts, [fit.chart], lambda a, b: abs(a.warmth - b.warmth) < SAME_LIGHT
            )
        return replace(old, charts=charts)

    rows = []
    for fit in fits:
        errors = np.column_stack([fit.before, fit.after, fit.left_out])
        means = dict(
            zip(("before", "after", "leave_one_out"), errors.mean(0).tolist(), strict=True)
        )
        patches = dict(zip(CLASSIC, errors.round(2).tolist(), strict=True))
        rows.append(figures(fit.chart) | {"mean_delta_e": means, "patch_delta_e": patches})
    values = session.save("chart", frames.camera, change, {"charts": rows})
    if session.report:
        for index, fit in enumerate(fits, 1):
            plot_chart(session.report, fit, index)
    return values


def sharpness(paths: Paths, profile: PathName, **common: Unpack[Common]) -> Figures:
    """MTF50 and blur width: the medians over the slanted edges in the frames."""
    session = Session(profile, common)
    edges = find_edges(frames := session.frames(paths, one_body=False))
    found = typical(edges)
    values = figures(found) | {
        "blur_with_pixel": float(np.hypot(found.blur, 12**-0.5)),
        "edges": len(edges),
    }
    values = session.save(
        "sharpness", frames.camera, lambda old: replace(old, sharpness=found), values
    )
    if session.report:
        plot_sharpness(session.report, edges)
    return values
