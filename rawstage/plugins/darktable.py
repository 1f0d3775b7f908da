"""Installs `darktable.lua`, and converts the photos that it asks for.

The script runs this module with the name of a request: a file that holds a preset and then the
photos' paths, each ended by a zero byte. So no shell ever sees them. It cancels by removing that
file. Each reply, on standard output, is four such fields: the photo's number, its status, its
output's name and a remark.
"""

import logging
import os
import shlex
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

from rawstage import presets
from rawstage.errors import FileError, RawstageError, cause
from rawstage.files import atomic
from rawstage.files.discovery import RAW_SUFFIXES, open_file
from rawstage.jobs.folders.convert import convert
from rawstage.jobs.folders.naming import Result
from rawstage.jobs.folders.reruns import stamp_at
from rawstage.options import FolderOptions
from rawstage.settings import build

# Not in lua/: darktable takes that folder to mean that its own scripts are installed.
SCRIPT = "rawstage.lua"
LOADING = f'dofile(require("darktable").configuration.config_dir .. "/{SCRIPT}")'.encode()
POLL_SECONDS = 0.1
# The editor preset gives every photo one of these notes, which would bury the others.
ROUTINE = ("moved red by", "found no chromatic aberration")


def config_folder() -> Path:
    """As GLib finds it, which on a Mac is as on Linux."""
    usual = os.environ["LOCALAPPDATA"] if os.name == "nt" else Path.home() / ".config"
    return Path(os.environ.get("XDG_CONFIG_HOME") or usual, "darktable")


def _python() -> str:
    """As a word for the shell. A darktable that is started from a menu has another PATH."""
    if os.name != "nt":
        return shlex.quote(sys.executable)
    python = Path(sys.executable)
    if python.is_relative_to(Path.home()):  # a user's name may not survive Lua's code page
        python = "%USERPROFILE%" / python.relative_to(Path.home())
    return f'"{python}"'


def _lua_string(text: str) -> str:
    plain = set(range(ord(" "), ord("~"))) - set(b'"\\')
    return '"' + "".join(chr(n) if n in plain else f"\\{n:03}" for n in os.fsencode(text)) + '"'


def install() -> Path:
    """Write the script, and add a line that loads it to luarc. Gives the script's path."""
    template = Path(__file__).with_suffix(".lua").read_text("utf-8")
    text = template.replace('"@PRESETS@"', ", ".join(map(_lua_string, presets.shipped())))
    text = text.replace('"@COMMAND@"', _lua_string(f"{_python()} -P -m {__name__}"))
    script = config_folder() / SCRIPT
    heading = template.partition("\n")[0].encode()
    if os.path.lexists(script) and not script.read_bytes().startswith(heading):
        raise FileError(f"cannot write {script}: it is another script")
    with atomic.writing(script) as file:
        file.write(text.encode())
    luarc = script.with_name("luarc")
    try:
        with luarc.open("a+b") as file:  # in place, since it may be a link
            file.seek(0)
            lines = file.read().split(b"\n")
            if LOADING not in map(bytes.strip, lines):
                file.write((b"\n" if lines[-1] else b"") + LOADING + b"\n")
    except OSError as error:
        raise FileError(f"cannot write {luarc}: {cause(error)}") from error
    return script


def _leave_once_canceled(request: Path) -> None:
    """The workers notice that this process has gone, and remove what they were writing."""
    while request.exists():
        time.sleep(POLL_SECONDS)
    atomic.abandon()
    os._exit(1)


def _reply(number: int, status: str, output: str = "", remark: str = "") -> None:
    fields = (str(number), status, output, remark.replace("\0", ""))
    sys.stdout.buffer.write(b"".join(os.fsencode(each) + b"\0" for each in fields))
    sys.stdout.buffer.flush()


def _is_original(photo: Path) -> bool:
    """A selected group also holds the camera's JPEG, and what was made before."""
    if photo.suffix.lower() not in RAW_SUFFIXES:
        return False
    open_file(photo).close()  # or a folder would be made where a drive is missing
    return stamp_at(photo) is None


def _convert_beside(numbers: dict[Path, int], folder: Path, preset: str, suffix: str) -> None:
    def report(result: Result, total: int) -> None:
        remark = result.error or "; ".join(n for n in result.notes if not n.startswith(ROUTINE))
        name = result.output.name if result.output else ""
        _reply(numbers[result.source], result.status, name, remark)

    try:
        convert(list(numbers), folder, preset=preset, suffix=suffix, progress=report)
    except RawstageError as error:
        for number in numbers.values():
            _reply(number, "failed", remark=cause(error))


def serve(request: Path) -> None:
    preset, *photos = map(os.fsdecode, request.read_bytes().split(b"\0")[:-1])
    threading.Thread(target=_leave_once_canceled, args=[request], daemon=True).start()
    suffix = build(FolderOptions, {"preset": preset}).suffix or f"-{Path(preset).stem}"
    folders = defaultdict[Path, dict[Path, int]](dict)
    for number, photo in enumerate(map(Path, photos), 1):
        try:
            if _is_original(photo):
                folders[photo.parent][photo] = number
            else:
                _reply(number, "unpicked")
        except FileError as error:
            _reply(number, "failed", remark=cause(error))
    for folder, numbers in folders.items():
        _convert_beside(numbers, folder, preset, suffix)


if __name__ == "__main__":
    logging.getLogger("rawstage").addHandler(logging.NullHandler())  # stderr tells why it stopped
    try:
        serve(Path(sys.argv[1]))
    except RawstageError as error:
        sys.exit(cause(error))
