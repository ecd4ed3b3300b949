"""The command line: a file for each command, and the only place that imports Typer or Rich."""
