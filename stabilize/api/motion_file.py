"""The file that `run --save-motion` writes: a record for each frame, as JSON or CSV."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from stabilize.core.files import whole_file
from stabilize.core.frames import Layout
from stabilize.errors import OutputError

FORMAT_VERSION = 1

Recorder = Callable[[dict[str, Any]], None]


@contextmanager
def motion_file(path: Path, layout: Layout, *, overwrite: bool) -> Iterator[Recorder]:
    """Yield a function that takes each frame's record. Records go straight to the disk."""
    if path.suffix.lower() not in (".json", ".csv"):
        raise OutputError(f"cannot write {path}: motion is saved as .json or .csv")
    with whole_file(path, overwrite=overwrite) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        if path.suffix.lower() == ".csv":
            yield _csv_recorder(file)
            return
        file.write(
            f'{{"format_version": {FORMAT_VERSION}, "width": {layout.width}, "height": {layout.height}, "frames": ['
        )
        start = file.tell()

        def record(values: dict[str, Any]) -> None:
            file.write(("\n" if file.tell() == start else ",\n") + json.dumps(values))

        yield record
        file.write("\n]}\n")


def _csv_recorder(file: TextIO) -> Recorder:
    writer = csv.writer(file)

    def record(values: dict[str, Any]) -> None:
        row = dict(_flattened("", values)) | {"format_version": FORMAT_VERSION}
        if not file.tell():
            writer.writerow(row)
        writer.writerow(row.values())

    return record


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a column for each number, named by its place: `motion_0_2` is row 0, column 2 of `motion`."""
    if not isinstance(value, dict | list | tuple):
        yield name, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _flattened(f"{name}_{key}" if name else str(key), item)
