"""What a profile holds. Field names are part of the file format: see docs/profile-format.md."""

from dataclasses import dataclass, field

from rawstage.core.identity import Camera
from rawstage.core.lens import Lens
from rawstage.core.records import Chart, Dark, Flat, Noise, Sharpness
from rawstage.errors import require
from rawstage.inference.cells import BAYER, QUAD, XTRANS
from rawstage.inference.model import Model
from rawstage.inference.validation import check_model

# Each model's input planes, how many values a site it ends with, and its cell.
MODEL_PLANES = {
    "fast": (4, 2, BAYER),
    "standard": (4, 2, BAYER),
    "best": (4, 2, BAYER),
    "denoise": (7, 3, BAYER),
    "denoise-best": (7, 3, BAYER),
    "xtrans": (9, 2, XTRANS),
    "xtrans-denoise": (12, 3, XTRANS),
    "quad": (16, 2, QUAD),
    "upscale-picture": (3, 3, BAYER),
    "upscale-sensor": (3, 3, BAYER),
}


@dataclass(frozen=True)
class Profile:
    camera: Camera = Camera()
    card: dict[str, str] = field(default_factory=dict)  # how each part was made
    models: dict[str, Model] = field(default_factory=dict)
    darks: tuple[Dark, ...] = ()
    flats: tuple[Flat, ...] = ()
    noise: tuple[Noise, ...] = ()
    charts: tuple[Chart, ...] = ()
    sharpness: Sharpness | None = None
    lenses: tuple[Lens, ...] = ()

    def __post_init__(self) -> None:
        for name, model in self.models.items():
            require(name in MODEL_PLANES, f"no model is called {name}")
            check_model(model, *MODEL_PLANES[name])
