"""`train`: from a camera's photos to the models in its profile."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from rawstage.calibrate.reports import plot_training
from rawstage.calibrate.session import Common, Figures, Session
from rawstage.calibrate.training.banks import (
    HELD_OUT_EVERY,
    adapt_banks,
    photo_scene,
    picture_scene,
    typical_blur,
)
from rawstage.core.identity import Camera
from rawstage.errors import CalibrationError, naming
from rawstage.files.discovery import PICTURE_SUFFIXES, RAW_SUFFIXES, existing_files
from rawstage.options import PathName, Paths
from rawstage.profiles.format import Profile


def train(paths: Paths, profile: PathName, **common: Unpack[Common]) -> Figures:
    """Adapt the banks to a camera from its ordinary RAW files, or from full-color pictures."""
    session, rng = Session(profile, common), np.random.default_rng(0)
    pictures = PICTURE_SUFFIXES - ({".tif", ".tiff"} if session.options.pattern else set())
    files = existing_files(paths, RAW_SUFFIXES | PICTURE_SUFFIXES | {".npy"})
    raws = [path for path in files if path.suffix.lower() not in pictures]
    # Beside RAW files, JPEGs are the camera's own demosaicing, and no truth.
    unfit = {".jpg", ".jpeg"} if raws else set()
    truths = [path for path in files if path.suffix.lower() in pictures - unfit]
    if len(raws) + len(truths) < 2:
        raise CalibrationError(
            "too few photos: training needs one to learn from and one to hold out"
        )
    scenes, camera = [picture_scene(path, session.known, rng) for path in truths], Camera()
    for path, capture in (frames := session.frames(raws, one_body=False)) if raws else ():
        with naming(path):
            scenes.append(photo_scene(capture, session.known, rng))
        camera = frames.camera
    held = range(min(HELD_OUT_EVERY, len(scenes)) - 1, len(scenes), HELD_OUT_EVERY)
    learning = [scene for index, scene in enumerate(scenes) if index not in held]
    outcomes = adapt_banks(learning, [scenes[index] for index in held], session.progress)

    def change(old: Profile) -> Profile:
        better = {name: each for name, each in outcomes.items() if each.model}
        card = {
            name: f"adapted on {len(learning)} photos, {each.gain:+.2f} dB on {len(held)} held out"
            for name, each in better.items()
        }
        models: Any = {name: each.model for name, each in better.items()}
        return replace(old, models=old.models | models, card=old.card | card)

    values = {"photos": len(scenes), "held_out": [(truths + raws)[index].name for index in held]}
    values |= {"blur": typical_blur(learning)}
    for name, each in outcomes.items():
        kept = "the earlier" if name in session.known.models else "the generic"
        values[name] = {
            "generic_db": float(np.mean(each.generic)),
            "adapted_db": float(np.mean(each.adapted)),
            "gain_db": each.gain,
            "banks": "adapted"
            if each.model
            else f"kept {kept} banks: adapting did not beat the generic",
        }
    values = session.save("training", camera, change, values)
    if session.report:
        plot_training(session.report, outcomes)
    return values
