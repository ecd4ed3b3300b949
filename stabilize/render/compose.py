"""One output frame: its source resampled once, and what lies outside that source taken from its neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stabilize.frames import Frame, Layout
from stabilize.render.paint import BLEND, REPLACE, SKIP, paint

Mesh = NDArray[np.float32]
"""(rows, columns, 2): for nodes spread evenly from corner to corner, the (x, y) to sample, in luma pixels."""

FEATHER = 6 / 640  # width of a seam, as a share of the long side
STILL_PX = 0.02  # a frame that would move less is passed on untouched
MAX_GAIN = 1.6  # of a donor's exposure, either way
MIN_OVERLAP_NODES = 12  # to match exposure on


@lru_cache(maxsize=16)
def identity_mesh(width: int, height: int, rows: int, columns: int) -> Mesh:
    """Return the mesh that changes nothing."""
    nodes = np.meshgrid(np.linspace(0, width - 1, columns), np.linspace(0, height - 1, rows))
    mesh = np.stack(nodes, axis=-1).astype(np.float32)
    mesh.flags.writeable = False
    return mesh


def compose(
    frame: Frame, layout: Layout, mesh: Mesh, donors: Sequence[tuple[Frame, Mesh]] = (), black: bool = False
) -> Frame:
    """Resample `frame` through `mesh`.

    Pixels outside the frame come from the first donor that holds them, matched in exposure and feathered. Where none
    does, the nearest edge is repeated, or with `black` they are black. The donors' meshes have the shape of `mesh`.
    """
    frames = [frame, *(donor for donor, _ in donors)]
    meshes = np.stack([mesh, *(donor_mesh for _, donor_mesh in donors)]).astype(np.float32, copy=False)
    shifts = meshes - identity_mesh(layout.width, layout.height, *mesh.shape[:2])
    if np.abs(shifts[0]).max() < STILL_PX:
        return frame
    feather_px = 1.0 if black else max(FEATHER * max(layout.width, layout.height), 1.0)
    layers = _layers(meshes, shifts, layout, feather_px, black)
    planes = [np.empty(plane.shape, plane.dtype) for plane in frame.planes]
    if black:
        for plane, value in zip(planes, layout.black, strict=True):
            plane.fill(value)
    for index, modes in layers:
        levels = _exposure(frame, frames[index], meshes[0], meshes[index], layout)
        for plane, source, step, (gain, offset) in zip(planes, frames[index].planes, layout.steps, levels, strict=True):
            shift, feather = shifts[index] / np.float32(step), max(feather_px / step[0], 1.0)
            paint(plane, source, shift, modes, peak=layout.peak, feather_px=feather, gain=gain, offset=offset)
    return replace(frame, planes=tuple(planes))


def _layers(
    meshes: Mesh, shifts: Mesh, layout: Layout, feather_px: float, black: bool
) -> list[tuple[int, NDArray[np.uint8]]]:
    """Return what to paint, from the bottom up: a source's index, and its mode in each cell."""
    inside = np.where(shifts < 0, meshes, np.float32([layout.width - 1, layout.height - 1]) - meshes)
    margin = inside - np.minimum(np.abs(shifts), feather_px) + 0.5
    margin = np.minimum(margin[..., 0], margin[..., 1])
    corners = np.stack([margin[:, :-1, :-1], margin[:, :-1, 1:], margin[:, 1:, :-1], margin[:, 1:, 1:]])
    least = corners.min(axis=0)
    covers = least >= 0
    if black:
        return [(0, np.where(covers[0], REPLACE, BLEND).astype(np.uint8))]
    # A cell's bottom layer is the first source that covers it, or else the one that comes nearest to that.
    bottom = np.where(covers.any(axis=0), covers.argmax(axis=0), least.argmax(axis=0))
    order = np.arange(len(meshes))[:, None, None]
    reaches = corners.max(axis=0) > -feather_px
    modes = np.where(order == bottom, REPLACE, np.where((order < bottom) & reaches, BLEND, SKIP)).astype(np.uint8)
    return [(index, modes[index]) for index in reversed(range(len(meshes))) if modes[index].any()]


def _exposure(frame: Frame, donor: Frame, mesh: Mesh, donor_mesh: Mesh, layout: Layout) -> list[tuple[float, float]]:
    """Return for each plane the gain and offset that give `donor` the levels of `frame` where both show the scene."""
    levels = [(1.0, 0.0)] * len(frame.planes)
    if donor is frame:
        return levels
    points = np.stack([mesh[::2, ::2], donor_mesh[::2, ::2]]).reshape(2, -1, 2) + 0.5
    shared = ((points >= 0) & (points < (layout.width, layout.height))).all(axis=(0, 2))
    if shared.sum() < MIN_OVERLAP_NODES:
        return levels
    xs, ys = points[:, shared].astype(np.intp).transpose(2, 0, 1)
    for index in range(len(levels) - layout.alpha):
        (across, down), black = layout.steps[index], layout.black[index]
        ours, theirs = (
            source.planes[index][y // down, x // across].astype(np.float32) - black
            for source, x, y in zip((frame, donor), xs, ys, strict=True)
        )
        if layout.family == "yuv" and index:
            gain = levels[0][0]
            levels[index] = gain, _middle(ours - gain * theirs) + black * (1 - gain)
        else:
            floor = layout.peak / 32  # keeps the ratio of near-black samples from counting
            gain = 1 + _middle((ours - theirs) / np.maximum(theirs, floor))
            gain = min(max(gain, 1 / MAX_GAIN), MAX_GAIN)
            levels[index] = gain, black * (1 - gain)
    return levels


def _middle(values: NDArray[np.float32]) -> float:
    """The mean of the middle half: as robust as the median, but not stuck on whole levels."""
    quarter = len(values) // 4
    return float(np.sort(values)[quarter:-quarter].mean())
