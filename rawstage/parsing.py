"""Turns what a user typed or passed into a value, or into an error that says what is wanted."""

import math
import numbers
import os
from collections.abc import Callable
from typing import Any

from rawstage.errors import InputError

Parser = Callable[[Any], Any]  # raises a ValueError whose text completes "must be ..."


def one_of(*choices: Any) -> Parser:
    def parse(value: Any) -> Any:
        for choice in choices:
            if str(choice).lower() == str(value).strip().lower():
                return choice
        raise ValueError(f"one of {', '.join(map(str, choices))}")

    return parse


def number(low: float, high: float, kind: type = float) -> Parser:
    def parse(value: Any) -> Any:
        try:
            result = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            result = math.nan
        if not low <= result <= high or kind(result) != result:
            noun = "whole number" if kind is int else "number"
            raise ValueError(f"a {noun} from {low:g} to {high:g}")
        return kind(result)

    return parse


def several(each: Parser, *counts: int) -> Parser:
    def parse(value: Any) -> tuple[Any, ...]:
        parts = value.split(",") if isinstance(value, str) else value
        parts = [parts] if isinstance(parts, numbers.Real) else list(parts)
        if len(parts) not in counts:
            raise ValueError(f"{' or '.join(map(str, counts))} numbers, with commas between")
        return tuple(map(each, parts))

    return parse


def paths(value: Any) -> tuple[str, ...]:
    return tuple(map(os.fsdecode, [value] if isinstance(value, str | os.PathLike) else value))


def checked(name: str, value: Any, parse: Parser) -> Any:
    try:
        return parse(value)
    except (TypeError, ValueError) as error:
        wanted = error if isinstance(error, ValueError) else "of another type"
        raise InputError(f"{name} must be {wanted}, not {value!r:.60}") from None
