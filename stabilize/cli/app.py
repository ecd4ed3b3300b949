"""The `stabilize` program: its commands, and how errors end it."""

import gc
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from stabilize import __version__
from stabilize.cli.console import say
from stabilize.cli.help import Command, Group
from stabilize.cli.surroundings import endings_as_interrupts, tolerant_streams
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
    if sys.argv[1:2] != ["train"]:  # Frames are spread over the cores already; these pools would only spin.
        for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
            os.environ.setdefault(name, "1")
    with tolerant_streams() as output, endings_as_interrupts():
        status = _run_command()
        output.flush()
        if status == INTERRUPTED:
            say("interrupted")
        elif output.failure:
            say(f"error: cannot write to standard output: {output.failure.strerror}")
            status = 1
    gc.freeze()  # Python would otherwise look every object over at the exit, for a tenth of a second.
    sys.exit(status)


def _run_command() -> int | str | None:
    """Return the exit status."""
    try:
        return build([name for group in COMMANDS.values() for name in group if [name] == sys.argv[1:2]])()
    except SystemExit as end:
        return end.code
    except KeyboardInterrupt:  # before Typer took over
        return INTERRUPTED
    except StabilizeError as error:
        say(f"error: {error}")
        return 1
