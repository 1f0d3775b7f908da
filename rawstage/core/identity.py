"""Which camera a file or a profile is from."""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Camera:
    make: str = ""
    model: str = ""
    serial: str = ""

    @property
    def any_body(self) -> "Camera":
        return replace(self, serial="")


# Words that tools write where they know no camera. A name made only of them is no name.
_PLACEHOLDERS = frozenset(
    """canikon pidng picamera picamera2 raspberrypi unknown none null default generic camera
    model make name dng raw test dummy sensor n a na 0""".split()
)


def camera_key(camera: Camera) -> str | None:
    """The same for every spelling of a model, and None for a missing or placeholder name."""
    make, model = (re.findall(r"[^\W_]+", text.casefold()) for text in (camera.make, camera.model))
    if all(word in _PLACEHOLDERS or word in make for word in model):
        return None
    return " ".join(model if make[:1] == model[:1] else make[:1] + model)


def camera_name(camera: Camera) -> str:
    name = camera.model or "an unnamed camera"
    return f"{name} (serial {camera.serial})" if camera.serial else name


def same_camera(first: Camera, second: Camera, unknown_fits: bool = False) -> bool:
    """Whether model and serial number agree. With `unknown_fits`, a missing one agrees with any."""
    pairs = ((camera_key(first), camera_key(second)), (first.serial, second.serial))
    return all(ours == theirs or (unknown_fits and not (ours and theirs)) for ours, theirs in pairs)
