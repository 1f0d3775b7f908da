"""Plots, masters and figures, written into a folder. Plots need the `plots` extra."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rawstage.calibration.frames import resized, sites
from rawstage.color.difference import lab_to_srgb
from rawstage.color.spaces import SRGB_CURVE
from rawstage.driver import Rendering
from rawstage.errors import extra
from rawstage.files import atomic
from rawstage.files.stamp import Stamp
from rawstage.files.tiff import write_tiff
from rawstage.options import PathName
from rawstage.profile.records import Dark, Flat, Noise
from rawstage.regions import Image
from rawstage.sensor.shading import Shade, flat_maps

if TYPE_CHECKING:
    from rawstage.calibration.chart import ChartFit
    from rawstage.calibration.sharpness import Edge
    from rawstage.calibration.training import Outcome

COLORS = ("red", "green", "blue")


def figure(panels: int) -> tuple[Any, Any]:
    sheet = extra("matplotlib.figure", "plots").Figure((5.5 * panels, 4.2), layout="constrained")
    return sheet, sheet.subplots(1, panels, squeeze=False)[0]


class Report:
    def __init__(self, folder: PathName) -> None:
        self.folder = Path(folder)
        extra("matplotlib", "plots")  # before the work, not after

    def plot(self, name: str, sheet: Any) -> None:
        with atomic.writing(self.folder / f"{name}.png") as file:
            sheet.savefig(file, format="png")

    def figures(self, name: str, values: Any) -> None:
        with atomic.writing(self.folder / f"{name}.json") as file:
            file.write(json.dumps(values, indent=2).encode())

    def _master(self, name: str, mosaic: Image) -> None:
        with atomic.writing(self.folder / f"{name}.tif") as file:
            shape = (mosaic.shape[0], mosaic.shape[1], 1)
            write_tiff(
                file,
                [np.ascontiguousarray(mosaic, np.float32)],
                shape,
                np.float32,
                {},
                Stamp("", name).xmp(),
                None,
            )

    def dark(self, dark: Dark) -> None:
        name, master = (
            f"dark-iso{dark.iso or 0:g}-{dark.exposure_time or 0:.4g}s",
            dark.master.load(),
        )
        self._master(name, master)
        sheet, (left, right) = figure(2)
        coarse = resized(master[None], (max(dark.size[0] // 8, 1), max(dark.size[1] // 8, 1)))[0]
        sheet.colorbar(left.imshow(coarse, extent=(0, *dark.size[::-1], 0)), label="counts")
        left.plot(*dark.hot[:5000].T[::-1], "r.", markersize=2)
        left.set_title(f"Master dark, and {len(dark.hot)} hot pixels")
        right.hist(
            list(sites(master).reshape(4, -1)),
            80,
            histtype="step",
            log=True,
            label=list(dark.pattern),
        )
        right.set(xlabel="counts", ylabel="pixels", title="Levels")
        right.legend()
        self.plot(name, sheet)

    def flat(self, flat: Flat, number: int) -> None:
        name, ones = f"flat-{number}", np.broadcast_to(np.float32(1), flat.size)
        gains = Rendering(ones, [Shade(flat_maps(flat), flat.pattern)], channels=1).array()
        self._master(name, 1 / gains[..., 0])
        sheet, axes = figure(3)
        red, green, blue = flat.rgb_gains
        maps = {
            "Vignetting, stops": -np.log2(green),
            "Red over green": green / red,
            "Blue over green": green / blue,
        }
        for panel, (title, values) in zip(axes, maps.items(), strict=True):
            sheet.colorbar(panel.imshow(values, extent=(0, *flat.size[::-1], 0)))
            panel.set_title(title)
        axes[0].plot(*flat.dead[:5000].T[::-1], "r.", markersize=2)
        self.plot(name, sheet)

    def noise(self, noise: Noise, points: Sequence[tuple[Image, Image]] = ()) -> None:
        sheet, (panel,) = figure(1)
        signal = np.geomspace(1e-4, 1)
        for color, a, b in zip(COLORS, noise.a, noise.b, strict=True):
            panel.loglog(
                signal, a * signal + b + 1e-14, color=color, label=f"{a:.3g} · signal + {b:.3g}"
            )
        for color, (level, variance) in zip(COLORS, points, strict=False):
            panel.plot(level.clip(1e-4), variance, ".", color=color)
        panel.set(xlabel="signal (white is 1)", ylabel="variance", title="Photon transfer")
        panel.legend()
        self.plot(f"noise-iso{noise.iso or 0:g}", sheet)

    def chart(self, fit: "ChartFit", number: int) -> None:
        from rawstage.calibration.chart_finding import SAMPLED

        sheet, (overlay, bars) = figure(2)
        step = max(fit.picture.shape) // 1200 + 1
        shown = SRGB_CURVE.encode(fit.picture[::step, ::step].clip(0, 1)).clip(0, 1)
        overlay.imshow(shown, extent=(0, *fit.picture.shape[1::-1], 0))
        squares = fit.layout.points(SAMPLED, np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]))
        colors = SRGB_CURVE.encode(lab_to_srgb(fit.references).clip(0, 1)).clip(0, 1)
        for square, color in zip(squares, colors, strict=True):
            overlay.fill(*square.T, facecolor=color, edgecolor="black", linewidth=0.4)
        overlay.set_title("Corrected, with the reference in each sampled square")
        series = {"built in": fit.before, "fitted": fit.after, "left out": fit.left_out}
        for index, (label, errors) in enumerate(series.items()):
            bars.bar(
                np.arange(1, 25) + 0.28 * (index - 1),
                errors,
                0.28,
                label=f"{label}: {errors.mean():.2f}",
            )
        bars.set(xlabel="patch", ylabel="ΔE2000")
        bars.legend()
        self.plot(f"chart-{number}", sheet)

    def sharpness(self, edges: Sequence["Edge"]) -> None:
        from rawstage.calibration.sharpness import FREQUENCIES

        sheet, (left, right) = figure(2)
        for edge in edges:
            left.plot(edge.distances, edge.profile, linewidth=0.8)
            right.plot(FREQUENCIES, edge.mtf, linewidth=0.8)
        left.set(xlabel="pixels", title="Edge profiles")
        right.set(xlabel="cycles a pixel", title="MTF", ylim=(0, 1.1))
        right.axhline(0.5, color="gray", linestyle=":")
        self.plot("sharpness", sheet)

    def training(self, outcomes: dict[str, "Outcome"]) -> None:
        sheet, axes = figure(len(outcomes))
        for panel, (name, outcome) in zip(axes, outcomes.items(), strict=True):
            panel.bar(
                np.arange(len(outcome.generic)) + 1, np.subtract(outcome.adapted, outcome.generic)
            )
            panel.set(title=name, xlabel="photo held out", ylabel="dB over the generic banks")
        self.plot("training", sheet)
