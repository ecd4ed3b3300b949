"""One output frame: its source resampled once, and what lies outside that source taken from its neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Frame, Layout
from stabilize.core.kernels import kernel
from stabilize.core.resampling import BLEND, REPLACE, SKIP, paint
from stabilize.core.scaling import paint_scaled, plane_shapes
from stabilize.render.exposure import matched

Mesh = NDArray[np.float32]
"""(rows, columns, 2): for nodes spread evenly from corner to corner, the (x, y) to sample, in luma pixels."""

FEATHER = 6 / 640  # width of a seam, as a share of the long side
ROUNDNESS = 0.07  # the outer taps that find the middle of a wave which spans some six cells
STILL_PX = 0.02  # a frame that would move less is passed on untouched


@lru_cache(maxsize=16)
def identity_mesh(width: int, height: int, rows: int, columns: int) -> Mesh:
    """Return the mesh that changes nothing."""
    nodes = np.meshgrid(np.linspace(0, width - 1, columns), np.linspace(0, height - 1, rows))
    mesh = np.stack(nodes, axis=-1).astype(np.float32)
    mesh.flags.writeable = False
    return mesh


def rounded(mesh: Mesh) -> Mesh:
    """Return a mesh with twice the cells each way, bent smoothly. Straight lines would cut the crests off jello."""
    for _ in range(2):
        ends = np.pad(mesh, [(1, 1), (0, 0), (0, 0)], "reflect", reflect_type="odd")
        midway = (mesh[:-1] + mesh[1:]) * (0.5 + ROUNDNESS) - (ends[:-3] + ends[3:]) * ROUNDNESS
        mesh = np.insert(mesh, range(1, len(mesh)), midway, axis=0).swapaxes(0, 1)
    return np.ascontiguousarray(mesh)


def compose(
    frame: Frame,
    layout: Layout,
    mesh: Mesh,
    donors: Sequence[tuple[Frame, Mesh]] = (),
    black: bool = False,
    output: Layout | None = None,
) -> Frame:
    """Resample `frame` through `mesh`.

    Pixels outside the frame come from the first donor that holds them, matched in exposure and feathered. Where none
    does, the nearest edge is repeated, or with `black` they are black. The donors' meshes have the shape of `mesh`.
    For an `output` of another size, the frames must have been `low_passed`.
    """
    frames = [frame, *(donor for donor, _ in donors)]
    meshes = np.stack([mesh, *(donor_mesh for _, donor_mesh in donors)]).astype(np.float32, copy=False)
    shifts = meshes - identity_mesh(layout.width, layout.height, *mesh.shape[:2])
    shapes = plane_shapes(output) if output else [plane.shape for plane in frame.planes]
    scales = shapes[0] != frame.planes[0].shape
    if np.abs(shifts[0]).max() < STILL_PX and not scales:
        return frame
    feather_px = 1.0 if black else max(FEATHER * max(layout.width, layout.height), 1.0)
    modes = _modes(meshes, shifts, layout.width, layout.height, feather_px, black)
    planes = [np.empty(shape, frame.planes[0].dtype) for shape in shapes]
    painter = paint_scaled if scales else paint
    if black:
        for plane, value in zip(planes, layout.black, strict=True):
            plane.fill(value)
    for index in np.flatnonzero(modes.any(axis=(1, 2)))[::-1]:  # from the bottom layer up
        levels = matched(frame, frames[index], meshes[0], meshes[index], layout)
        scaled = {step: np.asarray(cv2.divide(shifts[index], (*step, 1, 1))) for step in set(layout.steps)}
        for plane, source, step, (gain, offset) in zip(planes, frames[index].planes, layout.steps, levels, strict=True):
            shift, feather = scaled[step], max(feather_px / step[0], 1.0)
            painter(plane, source, shift, modes[index], peak=layout.peak, feather_px=feather, gain=gain, offset=offset)
    return replace(frame, planes=tuple(planes))


@kernel
def _modes(meshes: Mesh, shifts: Mesh, width: int, height: int, feather_px: float, black: bool) -> NDArray[np.uint8]:
    """Return how to paint each source in each cell.

    A cell's bottom layer is the first source that covers it, or else the one that comes nearest to that.
    """
    count, rows, columns, _ = meshes.shape
    margin, modes = np.empty((count, rows, columns)), np.zeros((count, rows - 1, columns - 1), np.uint8)
    for n in range(count):
        for j in range(rows):
            for i in range(columns):
                x, y, dx, dy = meshes[n, j, i, 0], meshes[n, j, i, 1], shifts[n, j, i, 0], shifts[n, j, i, 1]
                across = (x if dx < 0 else width - 1 - x) - min(abs(dx), feather_px)
                margin[n, j, i] = 0.5 + min(across, (y if dy < 0 else height - 1 - y) - min(abs(dy), feather_px))
    for j in range(rows - 1):
        for i in range(columns - 1):
            bottom, nearest = 0, -1e30
            for n in range(count):
                corners = margin[n, j, i], margin[n, j, i + 1], margin[n, j + 1, i], margin[n, j + 1, i + 1]
                modes[n, j, i] = BLEND if max(corners) > -feather_px else SKIP
                if min(corners) > nearest:
                    bottom, nearest = n, min(corners)
                if nearest >= 0:
                    break
            if nearest >= 0 or not black:
                for n in range(bottom, count):
                    modes[n, j, i] = REPLACE if n == bottom else SKIP
    return modes
