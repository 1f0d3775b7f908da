"""Draws what a profile holds, into a report."""

from collections.abc import Sequence

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.cfa import Cfa
from rawstage.core.records import Dark, Flat, Noise
from rawstage.files.write.report import Report, figure
from rawstage.isp.sensor.planes import resized, sites
from rawstage.isp.sensor.shading import Shade, flat_maps
from rawstage.runtime.driver import Rendering

COLORS = ("red", "green", "blue")


def plot_dark(report: Report, dark: Dark) -> None:
    name, master = (
        f"dark-iso{dark.iso or 0:g}-{dark.exposure_time or 0:.4g}s",
        dark.master.load(),
    )
    report.master(name, master)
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
    report.plot(name, sheet)


def plot_flat(report: Report, flat: Flat, number: int) -> None:
    name, ones = f"flat-{number}", np.broadcast_to(np.float32(1), flat.size)
    gains = Rendering(ones, [Shade(flat_maps(flat), Cfa(flat.pattern))], channels=1).array()
    report.master(name, 1 / gains[..., 0])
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
    report.plot(name, sheet)


def plot_noise(report: Report, noise: Noise, points: Sequence[tuple[Floats, Floats]] = ()) -> None:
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
    report.plot(f"noise-iso{noise.iso or 0:g}", sheet)
