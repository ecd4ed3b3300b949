"""Keeping stamps where they are: each is lifted off its frame, the scene is steadied beneath it, and it is put back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile, tee
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Frame, Layout, Plane
from stabilize.core.geometry import Geometry
from stabilize.core.homography import Matrix
from stabilize.motion.record import Motion
from stabilize.path.shot import Shot
from stabilize.render.matte import Matte, Window, disc, in_plane, matte
from stabilize.render.neighbours import with_neighbours

REACH = 7  # frames, each way
DONORS = (1, -1, 2, -2, 4, -4, 7, -7)  # in the order that they are asked
MARGIN = 4 / 640  # of the long side: a donor's own digits may differ within this of the stamp
AROUND_PX = 4  # of the small mask: a logo's plate may reach this far beyond it
INPAINT_PX = 2

Pair = NDArray[np.float64]
"""Down and across."""


class Stamp(NamedTuple):
    """One plane's pixels of a stamp."""

    plane: int
    window: Window
    matte: Matte
    samples: Plane


def lifted(
    frames: Iterator[Frame], motions: Iterable[Motion], layout: Layout, *, borrow: bool
) -> Iterator[tuple[Frame, list[Stamp]]]:
    """Yield each frame without its stamps, and those. If `borrow`, neighbours fill in what they hid."""
    geometry, (own, ahead) = Geometry(layout), tee(motions)
    pairs = with_neighbours(own, zip(frames, ahead, strict=True), REACH)
    for motion, near in pairs:
        frame = near[0][0]
        if motion.stamps is None:
            yield frame, []
            continue
        planes, stamps = [plane.copy() for plane in frame.planes], []
        for window, likely in _windows(motion.stamps, layout):
            covered = matte({offset: other for offset, (other, _) in near.items()}, window, likely, layout)
            if not covered.any():
                continue
            warps = _warps({offset: other for offset, (_, other) in near.items()}, window, geometry) if borrow else {}
            for index, step in enumerate(layout.steps):
                stamps.append(stamp := _cut(frame, index, window, covered, step))
                donors = [(near[offset][0].planes[index], _scaled(warp, step)) for offset, warp in warps.items()]
                _fill(planes[index], stamp, donors, MARGIN * max(layout.width, layout.height) / step[0])
        yield replace(frame, planes=tuple(planes)), stamps


def put_back(frame: Frame, stamps: Sequence[Stamp], source: Layout) -> Frame:
    """Return the frame with the stamps in their places, scaled if it is not of the source's size."""
    if not stamps:
        return frame
    planes = [plane.copy() for plane in frame.planes]
    scales = np.divide(planes[0].shape, (source.height, source.width))
    for stamp in stamps:
        ends = np.array([(side.start, side.stop) for side in stamp.window]).T
        top, left = first = np.ceil(ends[0] * scales).astype(int)
        bottom, right = np.floor(ends[1] * scales + 1e-6).astype(int)
        target, corner = planes[stamp.plane][top:bottom, left:right], first / scales - ends[0]
        if target.size:
            samples, share = (_resized(values, corner, scales, target.shape) for values in (stamp.samples, stamp.matte))
            share = share.clip(0, 1)
            target[:] = (target * (1 - share) + samples * share + 0.5).clip(0, source.peak)
    return replace(frame, planes=tuple(planes))


def _resized(values: Plane, corner: Pair, scales: Pair, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Return scaled values from a corner that may lie between pixels: rounding it would move and stretch them."""
    if (scales == 1).all():
        return values.astype(np.float32)
    from PIL import Image

    (top, left), (bottom, right) = np.clip([corner, corner + shape / scales], 0, values.shape)
    picture = Image.fromarray(values.astype(np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.LANCZOS, (left, top, right, bottom)))


def _windows(mask: Matte, layout: Layout) -> Iterator[tuple[Window, Matte]]:
    """Yield a window around each stamp of a small mask, on whole chroma samples, with the mask inside it."""
    size, step = np.array([layout.width, layout.height]), np.max(layout.steps, axis=0)
    scale = size / mask.shape[::-1]
    for box in cv2.connectedComponentsWithStats(cv2.dilate(mask, np.ones((2 * AROUND_PX + 1,) * 2)))[2][1:]:
        left, top = (np.floor(box[:2] * scale / step) * step).astype(int)
        right, bottom = np.minimum(np.ceil((box[:2] + box[2:4]) * scale / step) * step, size).astype(int)
        rows, columns = (np.arange(top, bottom) / scale[1]).astype(int), (np.arange(left, right) / scale[0]).astype(int)
        yield (slice(top, bottom), slice(left, right)), mask[rows][:, columns]


def _cut(frame: Frame, index: int, window: Window, covered: Matte, step: tuple[int, int]) -> Stamp:
    window = in_plane(window, step)
    samples = frame.planes[index][window].copy()
    share = cv2.resize(covered.astype(np.float32), samples.shape[::-1], interpolation=cv2.INTER_AREA)
    return Stamp(index, window, (share > 0).astype(np.uint8), samples)


def _warps(near: Mapping[int, Motion], window: Window, geometry: Geometry) -> dict[int, Matrix]:
    """Return, for each donor that the scene can be followed to, the map (2, 3) from the window's pixels to its own."""

    def linked(offset: int) -> bool:
        return offset in near and near[offset].kind in ("moved", "repeat") and near[offset].confidence > 0

    before = len(list(takewhile(linked, range(0, min(near), -1))))
    after = len(list(takewhile(linked, range(1, REACH + 1))))
    if near[0].kind == "hidden" or not before + after:
        return {}
    (top, bottom), (left, right) = ((side.start, side.stop) for side in window)
    corners = np.array([[left, top, 1.0], [right, top, 1], [left, bottom, 1], [right, bottom, 1]])
    shot = Shot([near[offset] for offset in range(-before, after + 1)], geometry)
    places = shot.follow(before, (corners @ np.linalg.inv(geometry.to_pixels).T)[:, :2], 0, before + after)[0]
    warps = (np.linalg.pinv(corners) @ geometry.in_pixels(places)).transpose(0, 2, 1)
    return {offset: warps[before + offset] for offset in DONORS if -before <= offset <= after}


def _scaled(warp: Matrix, step: tuple[int, int]) -> Matrix:
    return np.asarray(warp * [*step, 1] / np.array(step)[:, None])


def _fill(plane: Plane, stamp: Stamp, donors: Sequence[tuple[Plane, Matrix]], margin_px: float) -> None:
    """Replace a stamp's pixels with the scene from the first donor that shows it, and else from around them."""
    target, missing = plane[stamp.window], stamp.matte.copy()
    blocked, size = cv2.dilate(stamp.matte, disc(margin_px)), stamp.matte.shape[::-1]
    corner = np.array([stamp.window[1].start, stamp.window[0].start])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for donor, warp in donors:
        to_donor = np.column_stack([warp[:, :2], warp @ [*corner, 1]])
        to_window = to_donor - np.column_stack([np.zeros((2, 2)), corner])
        ys, xs = np.nonzero(missing > cv2.warpAffine(blocked, to_window, size, flags=flags))
        places = to_donor[:, :2] @ [xs, ys] + to_donor[:, 2:]
        inside = ((places >= 0) & (places <= np.array(donor.shape)[::-1, None] - 1)).all(axis=0)
        if inside.any():
            ys, xs = ys[inside], xs[inside]
            target[ys, xs], missing[ys, xs] = cv2.warpAffine(donor, to_donor, size, flags=flags)[ys, xs], 0
    if missing.any():
        target[:] = cv2.inpaint(np.ascontiguousarray(target), missing, INPAINT_PX, cv2.INPAINT_NS)
