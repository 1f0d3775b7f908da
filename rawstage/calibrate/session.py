"""One calibration command's frames, profile and report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict, TypeVar

from rawstage.calibrate.frames import Frames
from rawstage.core.identity import Camera, camera_key, camera_name, same_camera
from rawstage.errors import CalibrationError, ProfileError
from rawstage.files.discovery import identity
from rawstage.files.write.report import Report
from rawstage.options import CalibrationOptions, FrameSources, PathName
from rawstage.profiles import library, storage
from rawstage.profiles.format import Profile
from rawstage.settings import build

Part = TypeVar("Part")


class Saved(TypedDict):
    profile: str  # the file
    camera: str
    note: NotRequired[str]


class Session:
    """One command's frames, profile and report."""

    def __init__(self, name: str, profile: PathName, options: dict[str, Any]) -> None:
        installed = library.user_folder() / f"{profile}{storage.SUFFIX}"
        by_name = Path(profile).name == str(profile) and not Path(profile).exists()
        self.path = installed if by_name and installed.exists() else Path(profile)
        if identity(self.path) == identity(storage.GENERIC):
            raise ProfileError("the generic profile is for all cameras; name a new file")
        self.known = storage.load(self.path) if self.path.exists() else Profile()
        given = build(CalibrationOptions, options)
        self.overrides = given.overrides
        self.progress = given.progress
        self.report = None
        if given.report is not None:
            self.report = Report(given.report, name, self.path, given.overwrite)

    def frames(
        self, paths: FrameSources, one_body: bool = True, roles: Sequence[str] = ()
    ) -> Frames:
        frames = Frames(paths, self.overrides, self.progress, one_body, roles)
        if self.report:
            self.report.inputs += [frame.path for frame in frames.paths]
        return frames

    def camera_of(self, known: Camera, camera: Camera) -> Camera:
        """What a profile is for once frames of this camera are in it. Another's are refused."""
        if not same_camera(known, camera, unknown_fits=True):
            raise CalibrationError(
                f"different cameras: {self.path} is for {camera_name(known)}, "
                f"the frames from {camera_name(camera)}"
            )
        return replace(known if camera_key(known) else camera, serial=known.serial or camera.serial)

    def store(self, camera: Camera, change: Callable[[Profile], Profile]) -> Saved:
        stored = storage.update(
            self.path, lambda old: replace(change(old), camera=self.camera_of(old.camera, camera))
        )
        saved = Saved(profile=str(self.path), camera=camera_name(stored.camera))
        if camera_key(stored.camera) is None:
            saved["note"] = "no camera is named, so this profile applies only through --profile"
        return saved

    def add(
        self, camera: Camera, part: str, new: Sequence[Part], same: Callable[[Part, Part], bool]
    ) -> Saved:
        """Stores new measurements in this part of the profile, in place of any of the same."""

        def change(old: Profile) -> Profile:
            kept = [each for each in getattr(old, part) if not any(same(each, n) for n in new)]
            parts: dict[str, Any] = {part: (*kept, *new)}
            return replace(old, **parts)

        return self.store(camera, change)
