"""One calibration command's frames, profile and report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from rawstage.calibrate.frames import Frames, Progress
from rawstage.core.identity import Camera, camera_key, camera_name, same_camera
from rawstage.errors import CalibrationError, ProfileError
from rawstage.files.discovery import frame_files
from rawstage.files.write.report import Report
from rawstage.options import Options, PathName, Paths, build
from rawstage.profiles import library, storage
from rawstage.profiles.format import Profile

Figures = dict[str, Any]


class Common(TypedDict, total=False):
    report: PathName | None
    progress: Progress | None
    pattern: str | None
    black: float | Sequence[float] | None
    white: float | None


class Session:
    """One command's frames, profile and report."""

    def __init__(self, profile: PathName, common: Any) -> None:
        installed = library.user_folder() / f"{profile}{storage.SUFFIX}"
        by_name = Path(profile).name == str(profile) and not Path(profile).exists()
        self.path = installed if by_name and installed.exists() else Path(profile)
        if self.path.resolve() == storage.GENERIC.resolve():
            raise ProfileError("the generic profile is for all cameras; name a new file")
        self.known = storage.load(self.path) if self.path.exists() else Profile()
        self.progress, folder = common.pop("progress", None), common.pop("report", None)
        self.report, self.options = (
            None if folder is None else Report(folder),
            build(Options, common),
        )

    def frames(self, paths: Paths, one_body: bool = True) -> Frames:
        files = frame_files(paths, bool(self.options.pattern))
        return Frames(files, self.options.overrides, self.progress, one_body)

    def _camera(self, known: Camera, camera: Camera) -> Camera:
        if not same_camera(known, camera, unknown_fits=True):
            names = (
                f"{self.path} is for {camera_name(known)}, the frames from {camera_name(camera)}"
            )
            raise CalibrationError(f"different cameras: {names}")
        return replace(known if camera_key(known) else camera, serial=known.serial or camera.serial)

    def save(
        self, name: str, camera: Camera, change: Callable[[Profile], Profile], values: Figures
    ) -> Figures:
        saved = storage.update(
            self.path, lambda old: replace(change(old), camera=self._camera(old.camera, camera))
        )
        values = {"profile": str(self.path), "camera": camera_name(saved.camera), **values}
        if camera_key(saved.camera) is None:
            values["note"] = "no camera is named, so this profile applies only through --profile"
        if self.report:
            self.report.figures(name, values)
        return values
