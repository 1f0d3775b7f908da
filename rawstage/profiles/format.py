"""What a profile holds. Field names are part of the file format: see docs/profile-format.md."""

from dataclasses import dataclass, field

from rawstage.core.identity import Camera
from rawstage.core.records import Chart, Dark, Flat, Noise, Sharpness
from rawstage.errors import require
from rawstage.inference.model import Model
from rawstage.inference.validation import check_model

# Each model's input planes, and how many values a site it ends with.
MODEL_PLANES = {
    "fast": (4, 2),
    "standard": (4, 2),
    "best": (4, 2),
    "denoise": (7, 3),
    "upscale-picture": (3, 3),
    "upscale-sensor": (3, 3),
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

    def __post_init__(self) -> None:
        for name, model in self.models.items():
            require(name in MODEL_PLANES, f"no model is called {name}")
            check_model(model, *MODEL_PLANES[name])
