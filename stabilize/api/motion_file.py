"""The file that `run --save-motion` writes: a record for each frame, as JSON or CSV."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from stabilize.core.files import whole_file
from stabilize.core.frames import Layout
from stabilize.core.geometry import Geometry
from stabilize.errors import OutputError
from stabilize.path.plan import Plan
from stabilize.video.bars import Box

FORMAT_VERSION = 1

Recorder = Callable[[dict[str, Any]], None]

_geometry = lru_cache(Geometry)


def frame_record(number: int, plan: Plan, box: Box, layout: Layout) -> dict[str, Any]:
    """Return what is saved of one frame, whose plan is for the picture inside `box`."""
    geometry, motion = _geometry(box.of(layout)), plan.motion
    return {
        "frame": number,
        "time_s": motion.time_s,
        "kind": motion.kind,
        "confidence": round(motion.confidence, 4),
        "motion": geometry.matrix_in_pixels(motion.transform, box[:2]).tolist(),
        "correction": geometry.matrix_in_pixels(plan.correction, box[:2]).tolist(),
    }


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
