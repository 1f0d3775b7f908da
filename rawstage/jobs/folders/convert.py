"""`convert`: files and folders to TIFF, DNG or JPEG. Nothing heavy loads until a file needs it."""

import json
import os
from collections.abc import Generator
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rawstage.core.keywords import with_options
from rawstage.errors import InputError, RawstageError, cause
from rawstage.files import atomic
from rawstage.files.discovery import (
    FITS_SUFFIXES,
    LARGE_BYTES,
    RAW_SUFFIXES,
    Found,
    find_files,
    frame_files,
    raw_suffixes,
)
from rawstage.files.metadata.stamp import Stamp
from rawstage.jobs.folders.lanes import run_elsewhere, run_here
from rawstage.jobs.folders.naming import Result, Task, gather, grouped, names_a_picture, task_for
from rawstage.jobs.folders.reruns import Job, hash_of, new_sources
from rawstage.jobs.workers import read_in_time
from rawstage.options import (
    EXTENSIONS,
    FolderOptions,
    OutputOptions,
    PathName,
    Paths,
    Purpose,
    format_named,
)
from rawstage.settings import build

if TYPE_CHECKING:
    from rawstage.core.capture import Capture


@dataclass(frozen=True)
class Conversion(Job["Capture"]):
    masters: Path | None = None  # a profile with the darks and flats that the options name
    _verdicts: dict[str, bool] = field(default_factory=dict)  # one for each camera

    def load(self, task: Task) -> "Capture":
        return read_in_time(task.source, self.options.overrides, task.frame)

    def write(
        self, source: Path, loaded: "Capture", target: Path, stamp: Stamp, replacing: bool
    ) -> Result:
        from rawstage.jobs.output import write_output
        from rawstage.jobs.preparation import stored_masters
        from rawstage.pipeline.plan import plan_for

        plan = plan_for(loaded, self.options, stored_masters(self.masters))
        write_output(plan, self.options, target, stamp, replacing)
        return Result(source, "converted", target, profile=plan.profile.name, notes=plan.notes)

    def profile_is_current(self, stamp: Stamp) -> bool:
        if stamp.profile not in self._verdicts:
            from rawstage.profiles import library

            self._verdicts[stamp.profile] = not stamp.profile or library.still_chosen(stamp.profile)
        return self._verdicts[stamp.profile]


def describe(options: OutputOptions) -> str:
    """The options that shape an output. Files among them count by their content."""
    space = None if options.purpose is Purpose.EDITOR else options.space
    effective = replace(options, depth=options.output_depth, color_space=space)
    values: dict[str, object] = {}
    for each in fields(OutputOptions):
        value = getattr(effective, each.name)
        if value != each.default and not each.metadata["neutral"]:
            values[each.name] = value
    if options.profile is not None:
        from rawstage.files import archive
        from rawstage.profiles import library

        values["profile"] = archive.digest(library.locate(options.profile))
    for name in values.keys() & options.master_frames.keys():
        from rawstage.jobs.preparation import hashes_of_held

        frames = getattr(options, name)
        hashes = [
            *map(hash_of, frame_files(frames, bool(options.pattern))),
            *hashes_of_held(frames),
        ]
        values[name] = f"{sum(int(each, 16) for each in hashes) % 2**64:x}"
    return json.dumps(values, sort_keys=True)


def _needs_a_look(path: Path, options: OutputOptions) -> bool:
    """Whether it may hold several frames, or be too large to hash before it is known to be RAW."""
    from_camera = path.suffix.lower() in RAW_SUFFIXES - FITS_SUFFIXES and not options.pattern
    return not from_camera or (os.path.isfile(path) and os.path.getsize(path) > LARGE_BYTES)


def _tasks(found: Found, out: Path, options: FolderOptions) -> list[Task]:
    """One for each frame."""
    extension = f".{EXTENSIONS[options.format]}"
    task = task_for(found, out, extension, suffix=options.suffix)
    if found.problem or not _needs_a_look(found.path, options):
        return [task]
    from rawstage.files.read.frames import frame_count

    try:
        count = frame_count(found.path, options.overrides)
        if count == 1:
            return [task]
        source_hash = hash_of(found.path)
    except (RawstageError, OSError) as error:
        return [replace(task, problem=cause(error))]
    frames = (task_for(found, out, extension, frame, options.suffix) for frame in range(count))
    return [replace(each, source_hash=source_hash) for each in frames] or [task]


def _with_format_of(picture: Path, options: dict[str, Any]) -> dict[str, Any]:
    named = format_named(picture.suffix)
    if named is None:
        endings = ", ".join(f".{each}" for each in EXTENSIONS.values())
        raise InputError(f"convert writes no {picture.suffix} file, but these: {endings}")
    if format_named(options.get("format", named)) != named:
        raise InputError(f"{picture.name} cannot have the format {options['format']}")
    if options.get("suffix"):
        raise InputError(f"suffix is for a folder, and {picture.name} names one picture")
    return options | {"format": named}


def _named_task(tasks: list[Task], picture: Path, options: OutputOptions) -> Task:
    from rawstage.files.protection import named_inputs

    if len(tasks) > 1:
        advice = "a folder of that name needs a slash at its end"
        raise InputError(f"{picture} names one picture, but there are {len(tasks)}; {advice}")
    inputs = tuple(each.absolute() for each in (tasks[0].source, *named_inputs(options)))
    return replace(tasks[0], target=picture, inputs=inputs, suffix="", named=True)


def _passed_over(task: Task, min_rating: int | None) -> Result | None:
    """The result of a source that is no pick, or whose rating cannot be read."""
    if min_rating is None or task.problem:
        return None
    from rawstage.files.metadata.reading import rating_of

    try:
        is_pick = rating_of(task.source) >= min_rating
    except RawstageError as error:
        return task.failed(error)
    return None if is_pick else Result(task.source, "unpicked", frame=task.frame)


def _shaping(options: FolderOptions, first: Path) -> OutputOptions:
    """The options for each file, with what is measured once for all of them."""
    shaping = OutputOptions(**{f.name: getattr(options, f.name) for f in fields(OutputOptions)})
    if options.executor and options.profile:
        from rawstage.profiles import library

        shaping = replace(shaping, profile=library.locate(options.profile).absolute())
    if not (shaping.gray_card or shaping.gray_region or any(shaping.master_frames.values())):
        return shaping
    from rawstage.jobs.preparation import as_shot, masters, with_measured_balance

    shaping = as_shot(shaping, first)
    masters(shaping)  # unfit frames stop the run here, not once for each file
    return with_measured_balance(shaping, first)


def _results(
    groups: list[list[Task]], job: Conversion, out: Path, options: FolderOptions
) -> Generator[Result, None, None]:
    """Masters go to the workers through the output folder, which all of them can reach."""
    picks = []
    for group in groups:
        passed = {task: _passed_over(task, options.min_rating) for task in group}
        yield from filter(None, passed.values())
        if picked := [task for task in group if not passed[task]]:
            picks.append(picked)
    if not picks:
        return
    with atomic.scratch(out.absolute()) as file:
        held = 0
        if any(job.options.master_frames.values()):
            from rawstage.jobs.preparation import store_masters

            store_masters(job.options, file)
            job = replace(
                job, options=replace(job.options, dark=(), flat=(), bias=()), masters=file
            )
            held = file.stat().st_size
        if options.executor:
            yield from run_elsewhere(picks, job, options.executor)
        else:
            yield from run_here(picks, job, held)


@with_options(FolderOptions)
def convert(paths: Paths, out: PathName, **options: Any) -> list[Result]:
    """Convert files and folders. A bad file raises nothing: see its result.

    Args:
        paths: RAW files, and folders of them.
        out: The folder to write to. What an earlier run has written there is not made again.
            For one photo it can be a file, whose name gives its format.

    Returns:
        A result for each file, or for each frame of a file that holds several, in their order.

    Example:
        >>> [result] = rawstage.convert("photos", "out", format="jpeg")
        >>> result.status, result.output.name
        ('converted', 'a.jpg')
    """
    picture = Path(out) if names_a_picture(out) else None
    chosen = build(FolderOptions, _with_format_of(picture, options) if picture else options)
    out = picture.parent if picture else Path(out)
    found = find_files(paths, raw_suffixes(bool(chosen.pattern)), chosen.recursive)
    found = new_sources(found, out)
    if not found:
        return []
    tasks = [task for each in found for task in _tasks(each, out, chosen)]
    groups = [[_named_task(tasks, picture, chosen)]] if picture else grouped(tasks)
    shaping = _shaping(chosen, found[0].path)
    job = Conversion(describe(shaping), shaping)
    return gather(_results(groups, job, out, chosen), tasks, out, chosen.progress)
