"""Adapts the banks to one camera, and scores them on photos that they did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rawstage.calibrate.frames import Progress
from rawstage.calibrate.training.examples import (
    MARGIN,
    SHRINK,
    Scene,
    estimate_blur,
    rggb,
    shrunk_planes,
)
from rawstage.calibrate.training.fitting import ROUNDS, Problem, adapt
from rawstage.core.arrays import Floats
from rawstage.core.capture import Capture
from rawstage.core.cfa import RGGB
from rawstage.core.records import Noise
from rawstage.core.spaces import SRGB_CURVE
from rawstage.errors import CalibrationError, naming
from rawstage.files.read.pictures import read_picture
from rawstage.inference.cells import MEASURED, MISSING, RGB_PLANES
from rawstage.inference.model import SITES, Model
from rawstage.inference.reference import compress, trim
from rawstage.isp.demosaic import Demosaic
from rawstage.isp.sensor.noise import noise_of
from rawstage.isp.statistics import Statistics
from rawstage.isp.upscale import FORMATIONS, TO_PLANES, Upscale
from rawstage.options import Options
from rawstage.pipeline.plan import plan_for
from rawstage.profiles import storage
from rawstage.profiles.format import Profile
from rawstage.runtime.driver import Rendering

SIDE, RIM = 64, 12  # a patch's side, and the part all round that is not scored
PATCHES, PATCHES_A_PHOTO = 360, 120
HELD_OUT_EVERY, MIN_GAIN = 4, 0.02  # dB
FOCUS = (0.6, 1.0, 1.2)  # blurs to learn from, so that an unusually sharp photo comes to no harm
NAMES = ("fast", "standard", "upscale-sensor")


@dataclass(frozen=True)
class Outcome:
    model: Model | None  # None where the generic one was not beaten
    generic: list[float]  # dB, for each photo held out
    adapted: list[float]

    @property
    def gain(self) -> float:
        return float(np.mean(self.adapted) - np.mean(self.generic))


def photo_scene(capture: Capture, profile: Profile, rng: np.random.Generator) -> Scene:
    if min(capture.size) < (least := int(SIDE * SHRINK) + 2 * MARGIN + 2):
        raise CalibrationError(f"too small to learn from: it needs {least} pixels each way")
    plan, mosaic = plan_for(capture, Options()), rggb(capture)
    planes, noise = shrunk_planes(mosaic), noise_of(capture, profile.noise)[0]
    blur = profile.sharpness.blur if profile.sharpness else estimate_blur(mosaic)
    return Scene.cut(
        planes, SIDE, PATCHES_A_PHOTO, rng, plan.model_gains, plan.coloring.to_srgb, noise, blur
    )


def picture_scene(path: Path, profile: Profile, rng: np.random.Generator) -> Scene:
    """A picture is the truth as it stands, but for any blur and noise that the profile has."""
    with naming(path):
        picture = read_picture(path)
        if picture.color.shape[2] < 3 or min(picture.color.shape[:2]) < SIDE:
            raise CalibrationError(f"truth must be in color, and {SIDE} pixels or more each way")
    rgb = picture.color / np.float32(picture.white)
    rgb = (rgb if picture.white == 1 else SRGB_CURVE.decode(rgb)).astype(np.float32)
    gains = Statistics.of(rgb, None).model_gains(np.ones(3))
    noise = min(profile.noise, key=lambda each: each.iso or 0, default=Noise((0, 0, 0), (0, 0, 0)))
    blur = profile.sharpness.blur if profile.sharpness else 0.0
    planes = rgb.transpose(2, 0, 1)[list(MEASURED)]
    return Scene.cut(planes, SIDE, PATCHES_A_PHOTO, rng, gains, np.eye(3), noise, blur)


def typical_blur(scenes: Sequence[Scene]) -> float:
    """That of the sharper photos: the others are out of focus, which is no trait of the camera."""
    return float(np.quantile([scene.blur for scene in scenes], 0.25))


def _cells(rgb: Floats) -> Floats:
    """[n, 3, rows, columns] to [n, site, 3, rows / 2, columns / 2]."""
    return np.stack([rgb[..., y::2, x::2] for y, x in np.ndindex(2, 2)], 1)


def _through(patches: Floats, stage: Demosaic | Upscale) -> Floats:
    """Through the kernels, the patches stacked into one tall picture."""
    tall = np.moveaxis(patches, 1, -1).reshape(-1, patches.shape[-1], patches.shape[1])
    result = Rendering(tall, [stage]).array()
    return np.moveaxis(result.reshape(len(patches), -1, *result.shape[1:]), -1, 1)


def _demosaiced(planes: Floats, model: Model) -> Floats:
    count, _, rows, columns = planes.shape
    mosaics = planes.reshape(count, 2, 2, rows, columns).transpose(0, 3, 1, 4, 2)
    return _through(mosaics.reshape(count, 1, 2 * rows, -1), Demosaic(model, RGGB, np.ones(3)))


def _demosaicing_problem(truth: Floats, planes: Floats, matrix: Floats) -> Problem:
    # Errors are weighed as the color matrix shows them. Noise in a measured sample cannot be
    # undone, but shows least when the other two colors go along with it.
    wanted, metric = _cells(compress(truth)), matrix.T @ matrix
    follow = np.zeros((SITES, 3, 1, 1), np.float32)
    for site, missing in enumerate(map(list, MISSING)):
        others = metric[np.ix_(missing, missing)]
        follow[site, missing, 0, 0] = np.linalg.solve(others, metric[missing, MEASURED[site]])

    def judge(state: Floats) -> tuple[Floats, Floats]:
        lacking = trim(wanted, state.shape) - state[:, np.array(RGB_PLANES)]
        errors = np.einsum("ck,nskyx->nscyx", matrix.astype(np.float32), lacking) ** 2
        measured = lacking[:, range(SITES), MEASURED][:, :, None]
        return lacking + follow * measured, errors.mean((1, 2, 3, 4))

    return Problem(compress(planes), MEASURED, lambda _: MISSING, judge)


def _upscaling_problem(truth: Floats, small: Floats, matrix: Floats) -> Problem:
    to_planes = TO_PLANES.astype(np.float32)
    inputs, wanted = (
        np.einsum("ck,nkyx->ncyx", to_planes, compress(each)) for each in (small, truth)
    )
    to_seen = (matrix @ np.linalg.inv(to_planes)).astype(np.float32)

    def judge(state: Floats) -> tuple[Floats, Floats]:
        estimate = state[:, 3:].reshape(len(state), SITES, 3, *state.shape[2:])
        lacking = trim(_cells(wanted), state.shape) - estimate
        lacking -= lacking.mean(
            1, keepdims=True
        )  # the reconstruction constraint sets each cell's mean
        return lacking, (np.einsum("ck,nskyx->nscyx", to_seen, lacking) ** 2).mean((1, 2, 3, 4))

    return Problem(inputs, (0, 1, 2), lambda values: [range(values)] * SITES, judge)


def _decibels(result: Floats, truth: Floats, matrix: Floats) -> float:
    error = np.subtract(
        *(
            SRGB_CURVE.encode(
                np.einsum("ck,nkyx->ncyx", matrix, each[..., RIM:-RIM, RIM:-RIM]).clip(0, 1)
            )
            for each in (result, truth)
        )
    )
    return float(-10 * np.log10(np.mean(error**2) + 1e-12))


def adapt_banks(
    learning: Sequence[Scene], held_out: Sequence[Scene], progress: Progress | None = None
) -> dict[str, Outcome]:
    rng, generic, outcomes = (
        np.random.default_rng(0),
        storage.generic().models,
        dict[str, Outcome](),
    )
    matrix = np.mean([scene.to_srgb for scene in learning], 0)
    total = ROUNDS * sum(len(generic[name].passes) for name in NAMES)
    done = iter(range(1, total + 1))
    blur = typical_blur(learning)

    def examples(scene: Scene, enlarging: bool, blur: float) -> tuple[Floats, Floats]:
        if not enlarging:
            return scene.exposed(rng, blur, 1)
        truth, planes = scene.exposed(rng, 2 * blur, 2)
        return truth, _demosaiced(planes, outcomes["standard"].model or generic["standard"])

    for name in NAMES:
        enlarging = name == "upscale-sensor"
        pairs = [examples(scene, enlarging, blur * each) for scene in learning for each in FOCUS]
        truth, seen = (np.concatenate(each) for each in zip(*pairs, strict=True))
        kept = rng.permutation(len(truth))[:PATCHES]
        pose = _upscaling_problem if enlarging else _demosaicing_problem
        problem = pose(truth[kept], seen[kept], matrix)
        model = adapt(
            generic[name], problem, lambda: progress(next(done), total) if progress else None
        )
        run: Callable[[Floats, Model], Floats] = _enlarged if enlarging else _demosaiced
        tests = [(*examples(scene, enlarging, blur), scene.to_srgb) for scene in held_out]
        before, after = (
            [_decibels(run(given, each), wanted, to_srgb) for wanted, given, to_srgb in tests]
            for each in (generic[name], model)
        )
        better = np.mean(after) - np.mean(before) >= MIN_GAIN
        outcomes[name] = Outcome(model if better else None, before, after)
    return outcomes


def _enlarged(small: Floats, model: Model) -> Floats:
    return _through(small, Upscale(model, FORMATIONS["sensor"], np.ones(3)))
