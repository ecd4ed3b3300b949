"""What `stabilize score` prints as text and as CSV."""

import csv
import sys
import textwrap
from typing import Any

from stabilize.cli.console import printable
from stabilize.cli.table import print_table
from stabilize.metrics.figures import Heading, formatted, headings, sections
from stabilize.metrics.verdict import shake_change

MAX_COLUMNS = 2  # up to this many videos stand side by side; more get a row each
PROSE_COLUMNS = 79
CSV_TAIL = ("worst_second_jitter", "worst_second_start_s", "worst_second_frame", "reference_jitter", "verdict")

Row = dict[str, Any]
"""A clip's scores or a folder's means, as JSON gives them."""


def print_text(rows: list[Row], with_reference: bool) -> None:
    """Print a verdict on each row, and below those the figures, explained."""
    names = [row.get("video") or f"{row['folder']} (mean of {row['scored']})" for row in rows]
    # Videos that were named one by one, with no reference, are taken for before and after.
    in_turn = not with_reference and all("video" in row for row in rows)
    for name, row in zip(names, rows, strict=True):
        print(printable(f"{name}: {_verdict(row, rows[0] if in_turn else row)}"))
        if row.get("worst_second_frame") is not None:
            where = f"from {row['worst_second_start_s']:.2f} s (frame {row['worst_second_frame']})"
            print(f"  worst second: {where}, with {row['worst_second_jitter']:.2f} px of jitter")
    for section in sections(with_reference):
        print()
        (_print_columns if len(rows) <= MAX_COLUMNS else _print_rows)(names, rows, section.headings)
        print(f"\n{textwrap.fill(section.explanation, PROSE_COLUMNS)}")


def print_csv(rows: list[Row], with_reference: bool) -> None:
    """Print a line for each row, with an empty cell for what was not measured."""
    figures = [name for name in headings(with_reference) if name not in CSV_TAIL]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["name", "kind", *figures, "frames", "unmatched_frames", *CSV_TAIL])
    for row in rows:
        name = printable(row.get("video") or row["folder"])
        # The same path, in a form that a spreadsheet does not run as a formula.
        name = f"./{name}" if name.lstrip()[:1] in "=+-@" else name
        kind = "mean" if "folder" in row else "failed" if "error" in row else "clip"
        lost = len({*row["unmatched_frames"], *row["unmatched_reference_frames"]}) if kind == "clip" else None
        writer.writerow([name, kind, *map(row.get, figures), row.get("frames"), lost, *map(row.get, CSV_TAIL)])


def _verdict(row: Row, first: Row) -> str:
    if row is first or row["jitter"] is None or first["jitter"] is None:
        return str(row.get("verdict", "not scored"))
    change = shake_change(row["jitter"], first["jitter"])
    return f"{change} than {first['video']}" if change else f"as much shake as {first['video']}"


def _print_columns(names: list[str], rows: list[Row], figures: dict[str, Heading]) -> None:
    lines = [
        [one.label, *(formatted(row[name]) for row in rows), one.better and f"{one.better} is better"]
        for name, one in figures.items()
    ]
    print_table([["", *names, ""]], lines)


def _print_rows(names: list[str], rows: list[Row], figures: dict[str, Heading]) -> None:
    columns = ((one.label, one.better and f"{one.better} is", one.better and "better") for one in figures.values())
    lines = [[name, *(formatted(row[one]) for one in figures)] for name, row in zip(names, rows, strict=True)]
    print_table(list(zip(("video", "", ""), *columns, strict=True)), lines)
