"""Importing this lets `imageio.v3.imread` develop RAW files, with `develop`'s options."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from imageio.config import FileExtension, PluginConfig, known_extensions, known_plugins
from imageio.core.request import InitializationError, IOMode
from imageio.core.v3_plugin_api import ImageProperties, PluginV3

from rawstage.errors import FileError
from rawstage.files.discovery import RAW_SUFFIXES
from rawstage.files.read.sources import read
from rawstage.jobs.develop import develop
from rawstage.jobs.info import describe
from rawstage.jobs.preparation import open_plan
from rawstage.options import Options
from rawstage.pipeline.order import render
from rawstage.settings import build


class RawstagePlugin(PluginV3):
    def __init__(self, request: Any) -> None:
        super().__init__(request)
        if request.mode.io_mode != IOMode.read:
            raise InitializationError("rawstage only reads")
        try:
            self._capture = read(request.get_file())
        except FileError as error:
            if request.extension in RAW_SUFFIXES:  # another plugin would pass off its preview
                raise
            raise InitializationError(str(error)) from error

    @staticmethod
    def _stacked(index: Any) -> bool:
        if index not in (None, 0, ...):
            raise IndexError("a RAW file holds one picture")
        return index is ...

    def read(self, *, index: Any = 0, **options: Any) -> Any:
        stacked = self._stacked(index)
        picture = develop(self._capture, **options)
        return picture[None] if stacked else picture

    def iter(self, **options: Any) -> Iterator[Any]:
        yield self.read(**options)

    def properties(self, index: Any = 0, **options: Any) -> ImageProperties:
        rendering = render(open_plan(self._capture, build(Options, options)))
        shape = rendering.shape
        dtype = np.dtype(rendering.dtype)
        if self._stacked(index):
            return ImageProperties((1, *shape), dtype, n_images=1, is_batch=True)
        return ImageProperties(shape, dtype)

    def metadata(self, index: Any = 0, exclude_applied: bool = True) -> dict[str, Any]:
        return dict(describe(open_plan(self._capture, Options())))


known_plugins["rawstage"] = PluginConfig("rawstage", RawstagePlugin.__name__, __name__)
for _suffix in RAW_SUFFIXES:
    _entry = FileExtension(extension=_suffix, priority=["rawstage"], name="Camera RAW")
    known_extensions.setdefault(_suffix, []).insert(0, _entry)
