"""The `stabilize` program: its commands, and how errors end it."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from stabilize import __version__
from stabilize.cli.console import say
from stabilize.cli.help import Command, Group
from stabilize.errors import StabilizeError

INTERRUPTED = 130  # the status that Typer gives Ctrl-C
COMMANDS = {
    "Everyday": ("run", "score", "compare"),
    "Research": ("dgp", "synth", "train", "weights", "align", "study"),
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"stabilize {__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Steady, uncropped video."""


def build(names: list[str]) -> typer.Typer:
    """Return the program. Each command is the `command` of the module of its name."""
    app = typer.Typer(cls=Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_program)
    for panel, group in COMMANDS.items():
        for name in group:
            if names and name not in names:
                continue
            command = import_module(f"stabilize.cli.{name}").command
            if isinstance(command, typer.Typer):
                for subcommand in command.registered_commands:
                    subcommand.cls = Command
                app.add_typer(command, name=name, cls=Group, rich_help_panel=panel)
            else:
                app.command(name, cls=Command, rich_help_panel=panel)(command)
    return app


def main() -> None:
    """Run the command line."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` removes temporary files too
    if sys.argv[1:2] != ["train"]:  # Frames are spread over the cores already; these pools would only spin.
        for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
            os.environ.setdefault(name, "1")
    try:
        build([name for group in COMMANDS.values() for name in group if [name] == sys.argv[1:2]])()
    except SystemExit as end:
        if end.code == INTERRUPTED:
            say("interrupted")
        raise
    except StabilizeError as error:
        say(f"error: {error}")
        sys.exit(1)
    finally:
        gc.freeze()  # Python would otherwise look every object over at the exit, for a tenth of a second.
