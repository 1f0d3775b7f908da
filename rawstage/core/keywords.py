"""Spells out a function's `**options` from their one declaration, for `help` and `inspect`."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any, TypeVar

from rawstage.options import Overrides

Function = TypeVar("Function", bound=Callable[..., Any])

WIDTH = 92  # of a docstring's text, so that it fits a line when it is indented twice


def _described(option: Field[Any]) -> str:
    text = f"{option.name}: {option.metadata['help']}"
    return textwrap.fill(text, WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)


def with_options(record: type[Overrides]) -> Callable[[Function], Function]:
    """The function's keywords are the fields of `record`, less any that it names itself."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        options = [option for option in fields(record) if option.name not in signature.parameters]
        keywords = [
            inspect.Parameter(
                option.name, rest.KEYWORD_ONLY, default=option.default, annotation=option.type
            )
            for option in options
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *keywords])
        del function.__annotations__[rest.name]
        function.__annotations__ |= {option.name: option.type for option in options}
        listing = "\n".join(map(_described, options))
        function.__doc__ = f"{inspect.getdoc(function)}\n\nKeyword Args:\n{listing}\n"
        return function

    return decorate
