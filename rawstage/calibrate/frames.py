"""The frames of one measurement, and the arithmetic that several measurements share."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rawstage.core.capture import Capture
from rawstage.core.identity import Camera, camera_key, camera_name, same_camera
from rawstage.errors import CalibrationError, naming
from rawstage.files.read.sources import read
from rawstage.options import PathName

Progress = Callable[[int, int], None]


class Frames:
    """Reads one frame at a time, and refuses any that is not of the first one's camera."""

    def __init__(
        self,
        paths: Sequence[PathName],
        overrides: tuple[Any, ...] = (),
        progress: Progress | None = None,
        one_body: bool = True,
    ) -> None:
        self.paths, self.overrides = [Path(each) for each in paths], overrides
        self.progress, self.one_body = progress, one_body
        self.camera = Camera()
        if not paths:
            raise CalibrationError("too few frames: none were given")

    def __iter__(self) -> Iterator[tuple[Path, Capture]]:
        for index, path in enumerate(self.paths):
            with naming(path):
                capture = read(path, *self.overrides)
                if capture.cfa is None:
                    raise CalibrationError("not a Bayer mosaic")
                camera = capture.metadata.camera
                camera = camera if self.one_body else camera.any_body
                shape = f"{capture.size[1]}×{capture.size[0]} {capture.pattern}"
                if index == 0:
                    self.camera, self.shape = camera, shape
                self._compare(camera, shape)
            yield path, capture
            if self.progress:
                self.progress(index + 1, len(self.paths))

    def _compare(self, camera: Camera, shape: str) -> None:
        first, ours, theirs = self.paths[0].name, camera_name(camera), camera_name(self.camera)
        if not same_camera(camera, self.camera):
            raise CalibrationError(f"different cameras: this is from {ours}, {first} from {theirs}")
        if shape != self.shape and (self.one_body or camera_key(camera) is None):
            raise CalibrationError(
                f"different cameras or sensor modes: this is {shape}, {first} is {self.shape}"
            )
