"""Help that names values in the user's words, not as Python's types, and one line for a value that is wrong."""

import re
from functools import partial
from typing import Any

from typer import BadParameter, Exit
from typer.core import TyperCommand, TyperGroup

from stabilize.cli.console import say

WORDS = {"bool": "", "int": "N", "float": "NUMBER", "str": "TEXT", "list[str]": "TEXT"}


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except BadParameter as error:
            say(f"error: {error.format_message()}")
            raise Exit(error.exit_code) from None

    def get_params(self, ctx: Any) -> list[Any]:
        return _worded(super().get_params(ctx))


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _worded(super().get_params(ctx))


def _worded(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:  # A metavar would not do: an argument's replaces its name, and leaves its type.
        parameter.display_type_rich = partial(_value_name, parameter)
    return parameters


def _value_name(parameter: Any, ctx: Any) -> str:
    if parameter.param_type_name == "argument":
        return ""
    name = re.sub(r"[<>]", "", parameter.display_type(ctx))
    return parameter.metavar or (name if "|" in name else WORDS.get(name, name.upper()))
