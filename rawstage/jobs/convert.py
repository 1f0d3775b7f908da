"""The folder job: decoding ahead in worker processes, while threads develop and write."""

import contextlib
import json
import os
import threading
from collections.abc import Generator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import psutil

from rawstage.errors import cause
from rawstage.files import archive
from rawstage.files.discovery import find_files, frame_files, open_file, raw_suffixes
from rawstage.files.metadata.stamp import Stamp, fingerprint
from rawstage.files.read import decoder
from rawstage.jobs.naming import (
    Result,
    Task,
    carry_out,
    gather,
    grouped_tasks,
    inputs_among_targets,
    new_sources,
)
from rawstage.options import (
    FolderOptions,
    OutputOptions,
    PathName,
    Paths,
    build,
    sources_output_and,
)
from rawstage.profiles import library
from rawstage.runtime import threads

SUFFIXES = {"tiff": ".tif", "dng": ".dng", "jpeg": ".jpg"}
MAX_LANES = 12
MEMORY_SHARE, BYTES_PER_FILE_BYTE, WORKER_BYTES = 0.4, 10, 100 * 2**20

_importing = threading.Lock()


@dataclass(frozen=True)
class Job:
    """All that a worker needs, on this machine or another."""

    options: OutputOptions
    description: str
    inputs: frozenset[str]


def describe(options: OutputOptions) -> str:
    """The options that shape an output. Files among them count by their content."""
    effective = replace(
        options,
        depth=options.output_depth,
        color_space=None if options.for_editor else options.space,
    )
    values: dict[str, Any] = {
        each.name: value
        for each in fields(OutputOptions)
        if not each.metadata["neutral"] and (value := getattr(effective, each.name)) != each.default
    }
    if options.profile is not None:
        values["profile"] = archive.digest(library.locate(options.profile))
    for name in values.keys() & {"dark", "flat"}:
        hashes = []
        for path in frame_files(values[name], bool(options.pattern)):
            with open_file(path) as file:
                hashes.append(int(fingerprint(file), 16))
        values[name] = f"{sum(hashes) % 2**64:x}"
    return json.dumps(values, sort_keys=True)


def _writer() -> tuple[Any, Any]:
    """Numba takes a while to import, and must not be imported by two threads at once."""
    with _importing:
        from rawstage.jobs.output import write_output
        from rawstage.jobs.preparation import plan_with_masters
    return plan_with_masters, write_output


def _convert_one(task: Task, job: Job, decoders: decoder.Decoders) -> Result:
    options = job.options

    def produce(target: Path, stamp: Stamp, replace: bool) -> tuple[str, list[str]]:
        capture = decoders.read(str(task.source), options.overrides)
        plan_with_masters, write_output = _writer()
        plan = plan_with_masters(capture, options)
        write_output(plan, options, target, stamp, replace)
        return plan.profile.name, list(plan.notes)

    return carry_out(task, job.description, options.overwrite, job.inputs, produce)


def convert_group(
    group: list[Task], job: Job, decoders: decoder.Decoders | None = None
) -> list[Result]:
    return [_convert_one(task, job, decoders or decoder.shared) for task in group]


def _lanes(groups: list[list[Task]], options: OutputOptions) -> int:
    """How many files are under way at once. LibRaw decodes most of them on one thread."""
    largest = 0
    for group in groups:
        with contextlib.suppress(OSError):
            largest = max(largest, *(task.source.stat().st_size for task in group))
    each = WORKER_BYTES + BYTES_PER_FILE_BYTE * largest
    affordable = int(MEMORY_SHARE * psutil.virtual_memory().available / each)
    wanted = max(options.threads or threads.available(), 2)
    return max(min(wanted, MAX_LANES, affordable, len(groups)), 1)


def _here(groups: list[list[Task]], job: Job) -> Generator[Result, None, None]:
    lanes, decoders = _lanes(groups, job.options), decoder.Decoders()
    executor = ThreadPoolExecutor(lanes, "rawstage-lane")
    try:
        decoders.prepare(lanes)
        futures = [executor.submit(convert_group, group, job, decoders) for group in groups]
        _writer()  # while the first files are being decoded
        for future in as_completed(futures):
            yield from future.result()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        decoders.close()


def _elsewhere(
    groups: list[list[Task]], job: Job, executor: Executor
) -> Generator[Result, None, None]:
    """Workers have working folders of their own, so they get absolute paths."""
    options = job.options
    masters: Any = {n: tuple(map(os.path.abspath, getattr(options, n))) for n in ("dark", "flat")}
    profile = options.profile and library.locate(options.profile).absolute()
    job, futures = replace(job, options=replace(options, profile=profile, **masters)), {}
    try:
        for group in groups:
            sent = [Task(t.source.absolute(), t.target.absolute(), t.problem) for t in group]
            futures[executor.submit(convert_group, sent, job)] = group
        for future in as_completed(futures):
            error = future.exception()
            for index, task in enumerate(futures[future]):
                if error:
                    yield Result(task.source, "failed", error=cause(error))
                else:
                    result = future.result()[index]
                    output = result.output and task.target.with_name(result.output.name)
                    yield replace(result, source=task.source, output=output)
    finally:
        for future in futures:
            future.cancel()


def convert_all(paths: Paths, out: PathName, options: FolderOptions) -> list[Result]:
    out = Path(out)
    found = find_files(paths, raw_suffixes(bool(options.pattern)), options.recursive, avoid=out)
    found = new_sources(found, out)
    if not found:
        return []
    shaping = OutputOptions(**{f.name: getattr(options, f.name) for f in fields(OutputOptions)})
    if shaping.gray_card or shaping.gray_region or shaping.dark or shaping.flat:
        from rawstage.jobs.preparation import masters, with_measured_balance

        masters(shaping)  # unfit frames stop the run here, not once for each file
        shaping = with_measured_balance(shaping, found[0].path)
    groups = grouped_tasks(found, out, lambda _: SUFFIXES[options.format])
    job = Job(shaping, describe(shaping), inputs_among_targets(groups))
    results = _elsewhere(groups, job, options.executor) if options.executor else _here(groups, job)
    return gather(results, found, out, options.progress)


@sources_output_and(FolderOptions)
def convert(paths: Paths, out: PathName, **options: Any) -> "list[Result]":
    """Convert files and folders into the folder `out`, with one result for each file.

    The keywords are the fields of `FolderOptions`. A bad file raises nothing: see its result.
    """
    return convert_all(paths, out, build(FolderOptions, options))
