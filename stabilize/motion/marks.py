"""What the user has marked in the picture: a subject to follow, and parts to ignore.

They are given for the picture as a player shows it. Each function here returns options with them for another picture:
`follow` as shares of its sides, and `ignore` as one mask.
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Layout
from stabilize.errors import InputError, OptionError
from stabilize.options import Area, Options, Size
from stabilize.video.bars import Box

Mask = NDArray[np.float32]
"""(rows, columns), from corner to corner: 1 where the picture is ignored."""

MASK_SIDE = 512
SMALLEST_SUBJECT_PX = 8
LEAST_MEASURED = 0.02  # of the picture
SHAPE_TOLERANCE = 0.03  # between a mask's shape and the picture's


def as_stored(options: Options, layout: Layout, upright: Callable[[Any], Any] = lambda plane: plane) -> Options:
    """Return the options for the stored picture, which players turn `upright`. Raises for marks that do not fit it."""
    corners = upright(np.array([[[0, 0], [1, 0]], [[0, 1], [1, 1]]]))
    origin, axes = corners[0, 0], np.array([corners[0, 1], corners[1, 0]]) - corners[0, 0]
    """A point's shares of the shown picture, times `axes`, plus `origin`, are its shares of the stored one."""
    shown = np.abs(axes) @ [round(layout.width * layout.pixel_aspect), layout.height]
    follow, ignore, size, level = options.follow, options.ignore, options.size, options.level
    if follow:
        ends = _ends("follow", follow, shown)
        if (np.diff(ends, axis=0) * shown).min() < SMALLEST_SUBJECT_PX - 0.5:
            raise OptionError(f"follow is {follow}; a subject needs {SMALLEST_SUBJECT_PX} pixels each way")
        follow = _between(ends @ axes + origin)
    if ignore:
        mask = np.zeros((MASK_SIDE, MASK_SIDE), np.float32)
        upright(mask)[...] = np.max([_mask(one, shown) for one in ignore], axis=0)
        if mask.mean() > 1 - LEAST_MEASURED:
            raise OptionError("ignore leaves nothing to measure; a mask is white where the picture is to be ignored")
        ignore = [mask]
    if size and size.width and axes[0, 1]:
        size = Size(size.height, size.width)
    return replace(options, follow=follow, ignore=ignore, size=size, level=level and level * round(np.linalg.det(axes)))


def within(options: Options, layout: Layout, box: Box) -> Options:
    """Return options that `as_stored` gave, for the picture between letterbox bars."""
    ends = np.reshape(box, (2, 2)) / [layout.width, layout.height]
    follow, ignore = options.follow, options.ignore
    if follow:
        inside = ((np.reshape(follow.numbers, (2, 2)).cumsum(axis=0) - ends[0]) / (ends[1] - ends[0])).clip(0, 1)
        if not np.diff(inside, axis=0).all():
            raise OptionError("the box to follow lies on the black bars, outside the picture")
        follow = _between(inside)
    return replace(options, follow=follow, ignore=ignore and [ignore[0][_window(ends)]])


def marked(options: Options) -> dict[str, str]:
    """Return what tells the marks that `as_stored` gave from any others; no text where there is none."""
    ignore = f"{zlib.crc32(options.ignore[0].tobytes()):08x}" if options.ignore else ""
    return {"follow": str(options.follow or ""), "ignore": ignore}


def _ends(name: str, area: Area, shown: NDArray[Any]) -> NDArray[np.float64]:
    """Return the top left and bottom right corners of a box, as shares of the picture."""
    ends = (np.reshape(area.numbers, (2, 2)) / np.where(np.reshape(area.are_shares, (2, 2)), 1, shown)).cumsum(axis=0)
    if (ends[1] > 1 + 1 / shown).any():
        raise OptionError(f"{name} is {area}, which reaches outside the picture of {shown[0]}x{shown[1]}")
    return np.asarray(ends.clip(max=1))


def _between(corners: NDArray[np.float64]) -> Area:
    return Area((*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()))


def _window(ends: NDArray[np.float64]) -> tuple[slice, slice]:
    (left, top), (right, bottom) = np.floor(ends[0] * MASK_SIDE).astype(int), np.ceil(ends[1] * MASK_SIDE).astype(int)
    return np.s_[top:bottom, left:right]


def _mask(given: Area | Path | NDArray[Any], shown: NDArray[Any]) -> Mask:
    if isinstance(given, Area):
        mask = np.zeros((MASK_SIDE, MASK_SIDE), np.float32)
        mask[_window(_ends("ignore", given, shown))] = 1
        return mask
    ignored = given != 0 if isinstance(given, np.ndarray) else read_mask(Path(given))
    height, width = ignored.shape
    if not abs(width * shown[1] - height * shown[0]) < SHAPE_TOLERANCE * height * shown[0]:
        raise OptionError(f"the mask is {width}x{height}; it must have the shape of the picture, {shown[0]}x{shown[1]}")
    return np.asarray(cv2.resize(ignored.astype(np.float32), (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_AREA))


def read_mask(path: Path) -> NDArray[np.bool_]:
    """Return where a picture is painted, if it has transparent parts, and else where it is bright."""
    try:
        data = np.frombuffer(path.read_bytes(), np.uint8)
    except OSError as error:
        raise InputError(f"cannot read the mask {path}: {error.strerror}") from error
    picture = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None
    if picture is None or picture.dtype.kind != "u":
        raise InputError(f"{path} is no picture that can serve as a mask; give a PNG")
    lit = np.atleast_3d(picture > np.iinfo(picture.dtype).max / 2)
    return np.asarray(lit[..., 3] if lit.shape[2] == 4 and not lit[..., 3].all() else lit[..., :3].any(axis=-1))
