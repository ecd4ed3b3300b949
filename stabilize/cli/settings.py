"""The command-line options that the declarations in `options.py` give."""

from collections.abc import Callable, Iterator
from inspect import Parameter, signature
from typing import Annotated, Any

from typer import Option

from stabilize.options import Encoding, Options, Reading, declared

PANELS = {Options: "Stabilizing", Reading: "Input", Encoding: "Output"}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer an option for each setting in place of `**settings`, before the command's keyword-only ones."""
    own = signature(command).parameters.values()
    parameters = [
        *(parameter for parameter in own if parameter.kind is Parameter.POSITIONAL_OR_KEYWORD),
        *_parameters(),
        *(parameter for parameter in own if parameter.kind is Parameter.KEYWORD_ONLY),
    ]
    command.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


def _parameters() -> Iterator[Parameter]:
    for group, panel in PANELS.items():
        for name, kind, default, setting in declared(group):
            if setting.help is None:
                continue
            flag = name.replace("_", "-")
            option: Any = Option(
                f"--{flag}/--no-{flag}" if default is True else f"--{flag}",
                help=setting.help,
                metavar=setting.metavar,
                show_default=setting.unset or True,
                parser=setting.parse,
                rich_help_panel=panel,
            )
            yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
