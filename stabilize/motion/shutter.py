"""Splitting a frame's motion in three: the camera's, the rolling shutter's, and the rest, such as parallax.

The shutter's part is straight along every row and changes no width. It cannot bend a face sideways, so it may be
corrected in full, and as quickly as it changes. The code speaks of rows; a picture read by columns is turned first.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice, pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import Matrix, increment
from stabilize.core.kernels import kernel
from stabilize.motion.record import Motion
from stabilize.motion.residual import Cells
from stabilize.motion.rows import Array, RowFit, fitted, persists, turned_if
from stabilize.motion.shots import Link
from stabilize.motion.votes import Complex

WIDE_SPREAD_CELLS = 4.0  # sigma of the average that fills in where there is no texture
WIDE_WEIGHT = 0.02
BLANK_WEIGHT = 0.02  # of no flow at all, which a blank area falls back on
LEAST_FLOW = (0.1 * PX, 0.25 * PX)  # the mean flows at which rows begin to be fitted, and count fully
STRETCH_FRAMES, TRIAL_STEP = 15, 3  # the direction of readout is judged for so many at a time, on some of them
CROSSWISE = 0.5  # a readout along the long side must leave less than this share of what the usual one leaves,
CLEAR = 0.3  # and than this share of the flow
KEYSTONE_STIFFNESS = 0.005  # the squared spread of the rows with texture at which half a keystone or twist is believed
KEEN = np.array([[-0.5, 2, -0.5]])  # gives back to the rest of strong waves what the cells and the mesh smooth away
SWAP = np.eye(3)[[1, 0, 2]]


def completed(measured: Iterable[tuple[Link, Cells | None]], geometry: Geometry) -> Iterator[Link]:
    """Yield the links, with a `residual` and a `curve` for those whose remaining flow was measured."""
    source, portrait = iter(measured), geometry.is_portrait
    while stretch := list(islice(source, STRETCH_FRAMES)):
        trials = list(pairwise(cells for _, cells in stretch if cells))[::TRIAL_STEP]
        # A sensor is read along its short side, unless the picture was cropped.
        turned = portrait != (len(trials) > 1 and all(_crosswise(*pair, geometry, portrait) for pair in trials))
        for link, cells in stretch:
            yield replace(link, motion=split(link.motion, cells, geometry, turned)) if cells else link


def _crosswise(before: Cells, cells: Cells, geometry: Geometry, portrait: bool) -> bool:
    if cells.size < LEAST_FLOW[1] or persists(cells.flow, before.flow):
        return False
    miss = _fit(cells, geometry, not portrait).miss
    return miss < CLEAR * cells.size and miss < CROSSWISE * _fit(cells, geometry, portrait).miss


def _fit(cells: Cells, geometry: Geometry, turned: bool) -> RowFit:
    return fitted(
        cells.flow, cells.say, cells.grain.real.astype(np.float64), geometry.centres(*cells.say.shape), turned
    )


def split(motion: Motion, cells: Cells, geometry: Geometry, turned: bool) -> Motion:
    """Return the motion with the flow that it leaves shared out. If `turned`, the picture is read by columns."""
    (width, skew), (slant, height) = motion.transform[:2, :2]
    sheared = np.hypot(width - height, skew + slant) * min(geometry.extent) / 2  # The homography took that much of it.
    nodes, share = geometry.nodes, float(np.interp(cells.size + sheared, LEAST_FLOW, (0, 1)))
    if not share:
        return replace(motion, residual=_at_nodes(cells.flow, cells.weights, cells.grain).astype(np.float16))
    rows = share * _fit(cells, geometry, turned).at(nodes)
    rest = _at_nodes(cells.flow - cv2.blur(rows, (2, 2))[1:, 1:], cells.weights, cells.grain)
    if cells.waves is not None:
        rest = np.asarray(cv2.filter2D(rest, -1, KEEN if turned else KEEN.T), np.float32)
        motion = replace(motion, waves=np.array([np.sqrt(2 * np.square(cells.waves).mean())]))
    whole = rows + rest
    moved = cv2.perspectiveTransform(nodes + rows, motion.transform)
    say = cells.say.sum(axis=int(not turned))
    say = np.concatenate([say[:1], say]) + np.concatenate([say, say[-1:]])
    rigid = _without_rows(turned_if(turned, moved), turned_if(turned, nodes), say / say.sum())
    transform = share * (SWAP @ rigid @ SWAP if turned else rigid) + (1 - share) * motion.transform
    back = cv2.solve(transform, motion.transform)[1]
    residual, curve = (cv2.perspectiveTransform(nodes + flow, back) - nodes for flow in (whole, rows))
    along = curve[..., 1].T if turned else curve[..., 0]
    along[:] = along.sum(axis=1, keepdims=True) / along.shape[1]
    return replace(motion, transform=transform, residual=residual.astype(np.float16), curve=curve.astype(np.float16))


def _without_rows(moved: Array, nodes: Array, say: Array) -> Matrix:
    """Return the homography of the rows' mean shift and roll, and of the zoom and perspective seen along them."""
    x, y = nodes[0, :, 0], nodes[:, 0, 1]
    spread, heights = x @ x / len(x), y - say @ y
    terms = np.array([np.ones(len(x)), x, x * x - spread])
    (across, widths, tilts), (down, rolls, _) = (terms / (terms * terms).sum(axis=1)[:, None] @ (moved - nodes)).T
    tilt = say @ tilts
    # Scale and roll are the middle row's: a fisheye that turns aside rolls the rows above and below in opposite ways.
    keystone, twist = np.array([widths, rolls - tilt * y]) @ (say * heights) / (say @ heights**2 + KEYSTONE_STIFFNESS)
    scale, roll = say @ (widths - keystone * y), say @ (rolls - (tilt + twist) * y)
    shift = say @ (across + roll * y) - tilt * spread
    drop = say @ (down - scale * y - keystone * y * y)
    return increment(np.array([shift, drop, roll, scale, 0, 0, tilt, keystone]))


def _at_nodes(flow: Array, weights: Array, grain: Complex) -> NDArray[np.float32]:
    """Average the four cells around each node. An edge has no say in a move along itself."""
    (near_down, wide_down), (near_across, wide_across) = map(_averages, weights.shape)
    sums = _equations(flow, weights, grain)
    sums = near_down @ sums @ near_across.T + wide_down @ sums @ (wide_across.T * np.float32(WIDE_WEIGHT))
    sums[:2] += BLANK_WEIGHT
    xx, yy, xy, x, y = sums
    scale = 1 / (xx * yy - xy * xy)
    return np.asarray(cv2.merge([(yy * x - xy * y) * scale, (xx * y - xy * x) * scale]))


@kernel
def _equations(flow: Array, weights: Array, grain: Complex) -> NDArray[np.float32]:
    """Return (5, rows, columns): each cell's symmetric matrix (xx, yy, xy) of weights, and that times its flow."""
    found = np.empty((5, *weights.shape), np.float32)
    for j in range(weights.shape[0]):
        for i in range(weights.shape[1]):
            weight, c, s = weights[j, i], grain[j, i].real / 2, grain[j, i].imag / 2
            both = 1 - np.sqrt(c * c + s * s)
            xx, yy, xy, u, v = weight * (both + c), weight * (both - c), weight * s, flow[j, i, 0], flow[j, i, 1]
            found[0, j, i], found[1, j, i], found[2, j, i] = xx, yy, xy
            found[3, j, i], found[4, j, i] = xx * u + xy * v, xy * u + yy * v
    return found


@lru_cache
def _averages(cells: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return two matrices from a line of cells to its nodes: for the two beside each, and for all that are near."""
    padded = np.pad(np.eye(cells, dtype=np.float32), [(1, 1), (0, 0)], "edge")
    near = (padded[1:] + padded[:-1]) / 2
    return near, np.asarray(cv2.GaussianBlur(near, (1, 0), WIDE_SPREAD_CELLS))
