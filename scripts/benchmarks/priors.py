"""Recognition priors against a cubic spline and a smoothness prior, as RMS levels of 255."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import rawstage
from benchmarks.scenes import table
from rawstage.multiframe.formation import Optics, Sampling
from rawstage.multiframe.solver import DerivativePrior, solve


def page(seed: int, size: tuple[int, int] = (320, 480)) -> np.ndarray:
    """Random words in type 13 pixels high."""
    rng, sheet = np.random.default_rng(seed), Image.new("L", size[::-1], 255)
    for top in range(2, size[0] - 14, 15):
        line = "".join(rng.choice(list("eeettaaooiinnsshrdlcumwfgypbvk      .,TAS"), size[1] // 5))
        ImageDraw.Draw(sheet).text((rng.integers(6), top), line, 0, ImageFont.load_default(13))
    return np.asarray(sheet)


def frames_of(
    truth: np.ndarray, scale: int, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Frames of 8 bits, and their shifts in their own pixels. The first is not shifted."""
    shifts = (
        np.random.default_rng(seed).uniform(-0.5, 0.5, (count, 2)) * (np.arange(count) > 0)[:, None]
    )
    moved = np.array(
        [ndimage.shift(truth.astype(float), -scale * each, mode="nearest") for each in shifts]
    )
    small = moved.reshape(count, len(truth) // scale, scale, -1, scale).mean((2, 4))
    return small.round().clip(0, 255).astype(np.uint8), shifts


def spline(frames: np.ndarray, scale: int) -> np.ndarray:
    return ndimage.zoom(frames[0].astype(np.float32), scale, mode="reflect", grid_mode=True)


def smoothest(frames: np.ndarray, shifts: np.ndarray, scale: int) -> np.ndarray:
    """The MAP picture under a Gaussian prior on derivatives, given the true motion."""
    optics, rim = Optics(scale), 2 * scale
    start = np.pad(spline(frames, scale), rim, "edge")[None]
    rows, columns = (
        optics.fine(np.indices(frames.shape[1:])[:, None] + shifts.T[..., None, None]) + rim
    )
    sampling, values = (
        Sampling(optics, start.shape, rows, columns, np.zeros(rows.shape, int)),
        np.float32(frames.ravel()),
    )
    prior = DerivativePrior(
        np.zeros((2, *start.shape), "f4"), np.full((2, *start.shape[1:]), 20, "f4"), 2
    )
    return solve(start, sampling, values, np.ones_like(values), prior, 1, 150)[
        0, rim:-rim, rim:-rim
    ]


def learn(examples, folder: Path) -> Path:
    folder.mkdir()
    for index, each in enumerate(examples):
        Image.fromarray(each).save(folder / f"{index}.png")
    return Path(rawstage.learn_prior(folder, folder / "prior")["prior"])


def errors(truth: np.ndarray, prior: Path, scale: int, count: int, seed: int = 0) -> list[float]:
    """By the spline, by the smoothness prior, and by `merge` with the prior."""
    frames, shifts = frames_of(truth, scale, count, seed)
    with tempfile.TemporaryDirectory() as folder:
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(Path(folder, f"{index}.png"))
        with Image.open(
            rawstage.merge(folder, Path(folder, "out/a.png"), scale=scale, prior=prior)["output"]
        ) as ours:
            results = (
                spline(frames, scale),
                smoothest(frames, shifts, scale),
                np.asarray(ours, float),
            )
    return [float(np.sqrt(np.mean((each.clip(0, 255) - truth) ** 2))) for each in results]


def text_errors() -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        return errors(page(0), learn(map(page, (1, 2, 3)), Path(folder, "pages")), 2, 1)


def face_errors(faces: Path, people: range) -> dict[tuple[int, int], np.ndarray]:
    """By scale and frames. Files are named sNN_MM.png; no one is in their own prior."""
    pictures = {
        path.stem: np.asarray(Image.open(path))[:, 2:90] for path in sorted(faces.glob("s*.png"))
    }
    found = {(scale, count): [] for scale in (4, 8) for count in (1, 3, 9)}
    for person in (f"s{number:02}" for number in people):
        with tempfile.TemporaryDirectory() as folder:
            prior = learn(
                (v for k, v in pictures.items() if not k.startswith(person)), Path(folder, "faces")
            )
            for case, listed in found.items():
                listed.append(errors(pictures[f"{person}_01"], prior, *case, seed=int(person[1:])))
    return {case: np.mean(listed, 0) for case, listed in found.items()}


def run(faces: Path | None) -> None:
    rows = {"text, 2×, 1": text_errors()}
    for (scale, count), values in (face_errors(faces, range(1, 41, 3)) if faces else {}).items():
        rows[f"faces, {scale}×, {count}"] = values
    table(
        ["class, scale, frames", "cubic spline", "smoothness prior", "recognition prior"], rows, 1
    )
