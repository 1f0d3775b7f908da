"""Settles a job's options, from those that were given and from a preset."""

import os
from dataclasses import fields
from typing import Any, TypeVar

from rawstage.errors import InputError
from rawstage.options import FolderOptions, MergeOptions, OutputOptions, Overrides
from rawstage.parsing import checked

Built = TypeVar("Built", bound=Overrides)


def _overruled(preset: dict[str, Any], given: dict[str, Any]) -> set[str]:
    """Those of a preset's options that stand in the way of a format or a balance that is given."""
    names = set()
    if "white_balance" in given:
        names |= {"gray_card", "gray_region"}
    if given.get("gray_card") or given.get("gray_region"):
        names.add("white_balance")
    if "format" in given:
        for name in preset.keys() & {"compression", "jpeg_quality", "depth", "color_space"}:
            try:
                OutputOptions(format=given["format"], **{name: preset[name]})
            except InputError:
                names.add(name)
    return names


def _with_preset(kind: type[Built], given: dict[str, Any]) -> Built:
    """One preset serves every job: each passes over the options that only others have."""
    from rawstage import presets

    name = checked("preset", given["preset"], os.fsdecode)
    every = (*fields(FolderOptions), *fields(MergeOptions))
    preset = presets.read(name, (f for f in every if "parse" in f.metadata and f.name != "preset"))
    taken = {each.name for each in fields(kind)} - _overruled(preset, given)
    if kind is MergeOptions:
        taken.remove("upscale")  # it has `scale` instead
    values = {name: value for name, value in preset.items() if name in taken}
    values |= given | {"preset": None}
    try:
        return kind(**values)
    except InputError as error:
        raise InputError(f"with the preset {name}: {error}") from None


def build(kind: type[Built], values: dict[str, Any]) -> Built:
    if unknown := sorted(values.keys() - {each.name for each in fields(kind)}):
        raise InputError(f"there is no option {unknown[0]} here")
    return kind(**values) if values.get("preset") is None else _with_preset(kind, values)
