"""Folders in the layout of the TUM RGB-D benchmark, and its trajectory files."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stabilize.errors import InputError

COLOUR_LIST, DEPTH_LIST, MASK_LIST, CAMERA_FILE = "rgb.txt", "depth.txt", "mask.txt", "camera.txt"
CAMERA_TRUTH, OBJECT_TRUTH = "groundtruth.txt", "groundtruth_object.txt"
OWN_FILES = (COLOUR_LIST, DEPTH_LIST, MASK_LIST, CAMERA_FILE, CAMERA_TRUTH, OBJECT_TRUTH)
DEPTH_SCALE = 5000.0  # the benchmark's own, for a folder with no camera.txt
MATCH_S = 0.02  # TUM's own limit; slow sequences get half their frame time
TRUTH_HOLE_S = 0.1  # poses further apart than this are not interpolated

FILE_NAME = re.compile(r".*?\.(png|jpe?g|npy|tiff?|p[gpn]m|bmp|webp)(?= |$)", re.IGNORECASE)

Transform = NDArray[np.float64]


class Row(NamedTuple):
    """A line of a list: its place, for messages, and its fields."""

    place: str
    fields: list[str]

    def numbers(self, names: str, counts: Sequence[int]) -> list[float]:
        """Return the fields as finite numbers, of which there must be one of `counts`."""
        values = [_number(field) for field in self.fields]
        if len(values) not in counts or not all(map(math.isfinite, values)):
            raise InputError(f"{self.place}: expected the numbers {names}, found {' '.join(self.fields)[:80]!r}")
        return values


@dataclass(frozen=True)
class Listing:
    """The files of one list, in its order."""

    times_s: NDArray[np.float64]
    paths: list[Path]

    def at(self, times_s: NDArray[np.float64]) -> list[Path | None]:
        """Return the file nearest to each time, or None where none is near."""
        order = np.argsort(self.times_s, kind="stable")
        nearest = order[_nearest(self.times_s[order], times_s)]
        near = np.abs(self.times_s[nearest] - times_s) <= _tolerance_s(times_s)
        return [self.paths[index] if found else None for index, found in zip(nearest, near, strict=True)]


def read_rows(path: Path) -> list[Row]:
    """Return the lines that hold data. Fields are parted by spaces, tabs, commas or semicolons, and may be quoted."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    rows: list[Row] = []
    for number, line in enumerate(lines, 1):
        fields = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(#.*|[^\s,;]+)', line)]
        fields = [field for field in fields if field]
        data = fields[: next((index for index, field in enumerate(fields) if field.startswith("#")), None)]
        heading = not rows and not any(re.match(r"[-+.]?\d", field) or FILE_NAME.fullmatch(field) for field in data)
        if data and not heading:
            rows.append(Row(f"{path}, line {number}", data))
    if not rows:
        raise InputError(f"{path} lists nothing")
    return rows


def read_listing(path: Path) -> Listing:
    """Read lines of `timestamp filename`. A name may hold spaces, and columns after it are ignored."""
    rows = read_rows(path)
    for row in rows:
        if len(row.fields) < 2 or not math.isfinite(_number(row.fields[0])) or row.fields[1].isdigit():
            raise InputError(f"{row.place}: expected a timestamp and a file name, found {' '.join(row.fields)[:80]!r}")
    names = [" ".join(row.fields[1:]).replace("\\", "/") for row in rows]
    names = [found[0] if (found := FILE_NAME.match(name)) else name for name in names]
    return Listing(np.array([float(row.fields[0]) for row in rows]), [path.parent / name for name in names])


def read_camera(path: Path) -> tuple[list[float], float | None]:
    """Return fx, fy, cx, cy, and the depth scale if the file gives it."""
    rows = read_rows(path)
    values = Row(rows[0].place, [field for row in rows for field in row.fields]).numbers(
        "fx fy cx cy depth_scale", (4, 5)
    )
    return values[:4], values[4] if len(values) == 5 else None


def read_poses(path: Path, times_s: NDArray[np.float64]) -> list[Transform | None]:
    """Return a trajectory's pose at each time, interpolated, or None where it has none."""
    rows = read_rows(path)
    table = np.array([row.numbers("timestamp tx ty tz qx qy qz qw", (8,)) for row in rows])
    lengths = np.linalg.norm(table[:, 4:], axis=1)
    if (wrong := np.abs(lengths - 1) > 0.1).any():
        raise InputError(f"{rows[wrong.argmax()].place}: qx qy qz qw is not a unit quaternion")
    table = table[np.argsort(table[:, 0], kind="stable")]
    tolerance_s = _tolerance_s(times_s)
    poses: list[Transform | None] = []
    for time_s, nearest in zip(times_s, _nearest(table[:, 0], times_s), strict=True):
        row = table[nearest]
        other = table[np.clip(nearest + np.sign(time_s - row[0]).astype(int), 0, len(table) - 1)]
        if 0 < abs(other[0] - row[0]) <= TRUTH_HOLE_S:
            other = np.concatenate([other[:4], other[4:] * np.sign(other[4:] @ row[4:])])
            row = row + (other - row) * (time_s - row[0]) / (other[0] - row[0])
        poses.append(_pose(row[1:4], row[4:]) if abs(row[0] - time_s) <= tolerance_s else None)
    return poses


def trajectory_text(times_s: Iterable[float], poses: Iterable[Transform], subject: str = "camera") -> str:
    """Return the poses as lines of `timestamp tx ty tz qx qy qz qw`."""
    from scipy.spatial.transform import Rotation  # takes longer to import than a pair takes to align

    lines = [f"# {subject}-to-world: timestamp tx ty tz qx qy qz qw"]
    for time_s, pose in zip(times_s, poses, strict=True):
        values = [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]
        lines.append(f"{time_s:.6f} " + " ".join(f"{value:.7f}" for value in values))
    return "\n".join(lines) + "\n"


def _pose(position: NDArray[np.float64], quaternion: NDArray[np.float64]) -> Transform:
    x, y, z, w = quaternion / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    pose = np.eye(4)
    pose[:3, :3] += 2 * w * cross + 2 * cross @ cross
    pose[:3, 3] = position
    return pose


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _nearest(ordered: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.searchsorted((ordered[1:] + ordered[:-1]) / 2, values)


def _tolerance_s(times_s: NDArray[np.float64]) -> float:
    return max(MATCH_S, float(np.median(np.abs(np.diff(times_s)))) / 2) if len(times_s) > 1 else MATCH_S
