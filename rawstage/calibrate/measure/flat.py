"""Master flats: vignetting, color shading, dust, each pixel's gain, and dead pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rawstage.calibrate.frames import Frames, Group, set_aside
from rawstage.calibrate.measure.emva import prnu
from rawstage.calibrate.measure.strays import Sums, smooth_over_spots
from rawstage.core.arrays import Floats, Mask
from rawstage.core.capture import Capture, Levels
from rawstage.core.cfa import GREEN, MONOCHROME, Cfa, shows_color
from rawstage.core.records import FULL_COUNT, Dark, Flat
from rawstage.errors import CalibrationError, naming
from rawstage.isp.sensor.matching import same_light_path
from rawstage.isp.sensor.planes import background, normalized, resized, spread
from rawstage.isp.sensor.saturation import find_saturation, nearly_clipped
from rawstage.isp.sensor.shading import Shade, flat_maps
from rawstage.pipeline.masters import choose_dark
from rawstage.runtime.driver import Rendering

MIN_LEVEL = 0.01  # of white
ENOUGH_COUNTS = 100  # for a color that a narrowband filter all but blocks
MAX_CLIPPED = 0.01  # of the frame
MAX_TEXTURE = 0.05
MAX_GAIN = 16

DEAD_SIGMAS = 7
DEAD_SHARE = 0.2

MASTER_NOISE = 0.002  # bins grow until a gain is about this steady
LEAST_BINS, MOST_BINS = 24, 512  # along the short side, and along the long side

SPOT = 5  # pixels a side: about the finest shadow that dust casts
SPOT_WINDOW, PIXEL_WINDOW = 20, 16  # over which a pattern is weighed against the noise
LEAST_SPREAD, LEAST_DEPTH = 0.001, 0.02  # gains for each pixel are kept if they pass either


def _middle(planes: Floats) -> Floats:
    """Each plane's mean over the central twentieth of its width and height."""
    rows, columns = planes.shape[1:]
    down = rows * 19 // 40
    across = columns * 19 // 40
    return planes[:, down : rows - down, across : columns - across].mean((1, 2), float)


def _check_flat(capture: Capture, light: Floats) -> None:
    cfa = capture.require_cfa()
    planes = cfa.planes(light)
    levels = _middle(planes)
    level = levels.min()
    white = capture.levels.white[0]
    counts = level * (FULL_COUNT if white <= 1 else white)
    if levels.max() < MIN_LEVEL or (level < MIN_LEVEL and counts < ENOUGH_COUNTS):
        raise CalibrationError(f"too dark for a flat: its weakest color is at {level:.1%} of white")
    saturation = find_saturation(capture.pixels, capture.cfa, capture.levels)
    # As it was read, since a bias that has come off would hide the clipping.
    clipped = nearly_clipped(normalized(capture), saturation).mean()
    if clipped > MAX_CLIPPED:
        raise CalibrationError(f"too bright for a flat: {clipped:.0%} of it is clipped")
    rows, columns = np.clip(np.floor_divide(planes.shape[1:], 4), 3, 32)
    coarse = resized(planes, (rows, columns)).mean(0)
    bends = np.abs(np.diff(coarse, 2, 0))[:, 1:-1] + np.abs(np.diff(coarse, 2, 1))[1:-1]
    vignetting = 4 / min(rows, columns) ** 2  # bends a coarse grid too
    if np.quantile(bends / coarse[1:-1, 1:-1].clip(1e-4), 0.8) > MAX_TEXTURE + vignetting:
        raise CalibrationError("not a flat: it shows a scene, where an even light is needed")


def _mend(light: Floats, cfa: Cfa) -> tuple[Mask, float]:
    """Smooths over the dead pixels. Gives them, and the spread of the others."""
    dead = np.zeros(light.shape, bool)
    spreads = []
    for site in cfa.sites():
        plane = light[cfa.pixels_of(site)]
        smooth = background(plane, 4).clip(1e-6)
        departure = plane / smooth - 1
        spreads.append(spread(departure))
        limit = np.maximum(DEAD_SIGMAS * spreads[-1] * np.sqrt(smooth.mean() / smooth), DEAD_SHARE)
        found = dead[cfa.pixels_of(site)] = np.abs(departure) > limit
        plane[found] = smooth[found]
    return dead, float(np.mean(spreads))


def _green_imbalance(planes: Floats, cfa: Cfa) -> float:
    means = planes.mean((1, 2), float)[cfa.colors.ravel() == GREEN]
    return float(means[0] / means[1] - 1 if cfa.is_bayer else means.max() / means.min() - 1)


def _noise_sample(total: Floats, part: Floats, cfa: Cfa) -> Floats:
    """Relative noise as strong as that of `total`, from the share that a part of its frames has.

    The sensor's pattern is in every frame, so it cancels.
    """
    noise = part / total.clip(1e-6)
    for site in cfa.sites():
        share = noise[cfa.pixels_of(site)]
        usual = background(share, 16).clip(0.01, 0.99)
        share[:] = (share - usual) / np.sqrt(usual * (1 - usual))
    return noise


def _prnu(total: Floats, noise: Floats, cfa: Cfa, dark_noise: Floats) -> tuple[float, ...] | None:
    """`dark_noise` is the deviation that a master dark has added to each site of `total`."""
    found = []
    for site, added in zip(cfa.sites(), dark_noise, strict=True):
        light = total[cfa.pixels_of(site)]
        percent = prnu(light, noise[cfa.pixels_of(site)] * light.clip(1e-6), added**2)
        if percent is None:
            return None
        found.append(percent)
    return tuple(found)


def _beyond_noise(pattern: Floats, noise: Floats, window: int) -> Floats:
    """A Wiener filter: all of the pattern where it far outweighs the noise, and none where not."""
    rows, columns = pattern.shape
    grid = (max(rows // window, 1), max(columns // window, 1))
    power = resized(pattern**2, grid) + 1e-20
    share = (1 - resized(noise**2, grid) / power).clip(0)
    return pattern * resized(share, (rows, columns), smoothly=True)


def _fixed_pattern(residual: Floats, noise: Floats) -> Floats:
    """The part of a residual that is the sensor's. Both arrays are used up.

    Columns, rows, spots and single pixels are weighed apart: the first three average much of the
    noise away, so two frames show them, where single pixels take many.
    """
    from scipy import ndimage

    pattern = np.zeros_like(residual)
    for axis in (0, 1):
        lines = residual.mean(axis, keepdims=True)
        line_noise = noise.mean(axis, keepdims=True)
        pattern += _beyond_noise(lines, line_noise, lines.size)
        residual -= lines
        noise -= line_noise
    spots = ndimage.uniform_filter(residual, SPOT)
    spot_noise = ndimage.uniform_filter(noise, SPOT)
    pattern += _beyond_noise(spots, spot_noise, SPOT_WINDOW)
    residual -= spots
    noise -= spot_noise
    del spots, spot_noise
    pattern += _beyond_noise(residual, noise, PIXEL_WINDOW)
    return pattern


def _with_pixel_gains(flat: Flat, total: Floats, levels: Floats, noise: Floats) -> Flat:
    """`levels` are those to which the flat's bins bring each site."""
    cfa = flat.cfa
    residual = Rendering(total, [Shade(flat_maps(flat), cfa)], channels=1).array()[..., 0]
    for site, level in zip(cfa.sites(), levels, strict=True):
        residual[cfa.pixels_of(site)] /= level
    residual -= 1
    residual[tuple(flat.dead.T)] = noise[tuple(flat.dead.T)] = 0
    pattern = _fixed_pattern(residual, noise)
    if pattern.std() < LEAST_SPREAD and np.abs(pattern).max() < LEAST_DEPTH:
        return flat
    # Where the bins' gain is at its limit, as outside an image circle, nothing more is added.
    return replace(flat, pixel_gains=set_aside(1 / (1 + pattern.clip(-0.5, 1))))


def _level_sites(light: Floats, cfa: Cfa) -> None:
    """So that a stacker's master serves any pattern: its own may be left out, or upside down."""
    sites = Cfa("RGGB") if cfa.is_monochrome else cfa
    levels = _middle(sites.planes(light))
    if shows_color(levels) or not cfa.is_monochrome:
        for site, level in zip(sites.sites(), levels.clip(1e-9), strict=True):
            light[sites.pixels_of(site)] *= levels.max() / level


def _light(
    frames: Frames, capture: Capture, sources: Sequence[Sequence[Dark]]
) -> tuple[Floats, Dark | None, bool]:
    """A flat less its black; the dark that was subtracted; and whether any black was known."""
    for darks in sources:
        chosen = choose_dark(darks, capture)
        if chosen.dark:
            return normalized(capture, chosen.counts), chosen.dark, chosen.has_black
    capture = frames.with_measured_black(capture, [dark for darks in sources for dark in darks])
    return normalized(capture), None, capture.levels.black_is_known


def _stacked(frames: Frames, group: Group, sources: Sequence[Sequence[Dark]]) -> Flat:
    sums = None
    for path, capture in group:
        rig = capture.metadata.rig
        if rig.processed and not rig.keeps_bias:
            white = max(capture.levels.white[0], 2 * float(capture.pixels.max()))  # some scale to 1
            capture = replace(capture, levels=Levels.uniform(0, white))
            light, dark, black_is_known = normalized(capture), None, True
        else:
            light, dark, black_is_known = _light(frames, capture, sources)
        if rig.processed:
            _level_sites(light, capture.require_cfa())
            capture = replace(capture, cfa=MONOCHROME)
        with naming(path):
            _check_flat(capture, light)
        if sums is None:
            sums = Sums(light, capture.require_cfa())
        else:
            sums.add(light)
    assert sums  # no group is empty
    cfa = capture.require_cfa()
    count = sums.count
    total = np.add(*sums.halves)
    noise = _noise_sample(total, sums.halves[0], cfa) if count > 1 else None
    del sums, light
    for site in cfa.sites():
        smooth_over_spots(total[cfa.pixels_of(site)])
    dark_noise = np.zeros(cfa.colors.size)
    if dark and dark.read_noise and not rig.processed:
        read_noise = np.multiply(dark.read_noise, dark.scale_for(capture.levels.white[0]))
        dark_noise += count * read_noise / np.sqrt(dark.frames) / capture.levels.span
    nonuniformity = None if noise is None else _prnu(total, noise, cfa, dark_noise)

    dead, roughness = _mend(total, cfa)
    planes = cfa.planes(total)
    short, long = sorted(planes.shape[1:])
    side = max(min(roughness / MASTER_NOISE, short / LEAST_BINS), long / MOST_BINS, 2)
    rows, columns = (max(int(length / side), 1) for length in planes.shape[1:])
    colors = cfa.colors.ravel()
    middles = _middle(planes)
    levels = np.array([middles[colors == color].mean() for color in colors])  # so greens are equal
    gains = levels[:, None, None] / resized(planes, (rows, columns)).clip(1e-6)
    flat = Flat(
        gains=gains.clip(1 / MAX_GAIN, MAX_GAIN).astype(np.float32),
        size=capture.size,
        pattern=cfa.pattern,
        lens=capture.metadata.lens,
        aperture=capture.metadata.aperture,
        focal_length=capture.metadata.focal_length,
        frames=count,
        green_imbalance=_green_imbalance(planes, cfa),
        dead=np.argwhere(dead),
        prnu=nonuniformity,
        rig=capture.metadata.rig,
        black_is_known=black_is_known,
    )
    del planes
    if noise is None and flat.rig.processed:  # the mean of many frames, and so taken as it is
        noise = np.zeros_like(total)
    return flat if noise is None else _with_pixel_gains(flat, total, levels, noise)


def measure_flats(
    frames: Frames, biases: Sequence[Dark], darks: Sequence[Dark]
) -> tuple[Flat, ...]:
    """One master for each lens setting and filter among the frames.

    A bias that fits is subtracted first, or a dark, or else the black level of one at the same ISO.
    """
    groups = frames.groups(same_light_path)
    return tuple(_stacked(frames, group, (biases, darks)) for group in groups)
