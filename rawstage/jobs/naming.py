"""Names an output, so that a rerun finds its own work and nothing else is ever replaced."""

import contextlib
import os
import unicodedata
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rawstage.errors import FileError, cause
from rawstage.files import atomic
from rawstage.files.discovery import Found, open_file
from rawstage.files.metadata.stamp import Stamp, fingerprint, read_stamp
from rawstage.options import PathName
from rawstage.profiles import library

Status = Literal["converted", "skipped", "outdated", "failed"]
MAX_STEM_BYTES = 236  # with a suffix, within the usual limit of 255 for a name


@dataclass(frozen=True)
class Result:
    """`skipped` means that the output is there already; `outdated`, that it was made otherwise."""

    source: Path
    status: Status
    output: Path | None = None
    error: str | None = None
    profile: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task:
    source: Path
    target: Path  # the name that it gets if no other file has it
    problem: str | None = None


# Writes the target with this stamp, replacing a file there or not. Gives the profile and notes.
Producer = Callable[[Path, Stamp, bool], tuple[str | None, Iterable[str]]]


def grouped_tasks(found: list[Found], out: Path, suffix: Callable[[Path], str]) -> list[list[Task]]:
    """Sources that want the same name share a group, and take their turns in order."""
    groups: dict[str, list[Task]] = {}
    for each in found:
        stem = each.path.stem
        while len(os.fsencode(stem)) > MAX_STEM_BYTES:
            stem = stem[:-1]
        target = out / each.folder / (stem + suffix(each.path))
        key = unicodedata.normalize("NFC", str(target)).casefold()
        groups.setdefault(key, []).append(Task(each.path, target, each.problem))
    return list(groups.values())


def _place(task: Task, source: str, inputs: frozenset[str]) -> tuple[Path, Stamp | None]:
    """The name, and the stamp of this source's earlier output there."""
    names = (task.target, task.target.with_stem(f"{task.target.stem}-{source[:8]}"))
    for name in names:
        stamp = None if os.path.realpath(name) in inputs else read_stamp(name)
        if stamp and stamp.source == source:
            return name, stamp
    for name in names:
        if not os.path.lexists(name):
            return name, None
    raise FileError(f"{names[0].name} and {names[1].name} both exist, and are other files")


def carry_out(
    task: Task, options: str, overwrite: bool, inputs: frozenset[str], produce: Producer
) -> Result:
    """Whatever goes wrong with one file ends up in its result."""
    try:
        if task.problem:
            raise FileError(task.problem)
        with open_file(task.source) as file:
            stamp = Stamp(fingerprint(file), options)
        target, earlier = _place(task, stamp.source, inputs)
        if earlier and not overwrite:
            current = earlier.options == options and library.still_chosen(earlier.profile)
            return Result(task.source, "skipped" if current else "outdated", target)
        profile, notes = produce(target, stamp, earlier is not None)
        return Result(task.source, "converted", target, None, profile, tuple(notes))
    except Exception as error:
        return Result(task.source, "failed", error=cause(error))


def _make_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "it is a file" if os.path.isfile(out) else cause(error)
        raise FileError(f"cannot use {out} as the output folder: {reason}") from error


def inputs_among_targets(groups: list[list[Task]]) -> frozenset[str]:
    """The real paths of the sources that lie where outputs go."""
    folders = {os.path.realpath(folder) for folder in {group[0].target.parent for group in groups}}
    sources = (os.path.realpath(task.source) for group in groups for task in group)
    return frozenset(path for path in sources if os.path.dirname(path) in folders)


def gather(
    results: Generator[Result, None, None],
    found: list[Found],
    out: Path,
    progress: Callable[[Result, int], None] | None,
) -> list[Result]:
    """Run the work, and give the results in the order of the sources."""
    if not found:
        return []
    _make_folder(out)
    by_source = {}
    with contextlib.closing(results):
        for result in results:
            by_source[result.source] = result
            if progress:
                progress(result, len(found))
    for folder in {each.folder for each in found}:
        atomic.sweep(out / folder)
    return [by_source[each.path] for each in found]


def new_sources(found: list[Found], out: Path) -> list[Found]:
    """Less what an earlier run left in a folder that is both input and output."""

    def is_output(each: Found) -> bool:
        with contextlib.suppress(OSError):
            inside = each.listed and Path(os.path.realpath(each.path)).is_relative_to(
                os.path.realpath(out)
            )
            return inside and read_stamp(each.path) is not None
        return False

    return [each for each in found if not is_output(each)]


def check_free(target: Path, sources: Iterable[PathName], overwrite: bool) -> None:
    """For a single output that the user names."""
    if os.path.realpath(target) in map(os.path.realpath, sources):
        raise FileError(f"cannot write {target}: it is one of the inputs")
    if os.path.isdir(target):
        raise FileError(f"cannot write {target}: it is a folder")
    if os.path.lexists(target) and not overwrite:
        raise FileError(f"{target} exists; --overwrite replaces it")
