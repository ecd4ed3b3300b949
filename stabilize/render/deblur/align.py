"""Laying a sharp donor over a blurred frame: by the measured motion, then dense flow, then a fine step.

Blur reads as disagreement, so that step and the misfit compare the frame with a donor that is blurred to match it
(Cho, Wang and Lee 2012). A blurred frame hardly says where its detail belongs, and flow that is free to follow it
makes straight lines wavy. So the more blur there is, the stiffer the flow.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stabilize.core.pyramid import Image
from stabilize.core.resampling import REPLACE, paint
from stabilize.networks.deblurrer_cells import CELL_PX

HALVED_CELL_PX = CELL_PX // 2  # like all lengths here, in the halved pictures
BLUR_REACH_PX = 4  # each way, of the filter that matches the blur
BLUR_SAMPLES = 2400  # places that it is fitted to
LIGHT_PX = 7  # what is smoother than this is lighting
RIDGE = 0.01  # of the donor's power, against a filter that amplifies noise
FLOW_PATCH_PX, FLOW_STRIDE_PX, FLOW_STEPS = 8, 5, 8  # dense flow halves the pictures once more
NOISE = 0.004  # of the range: a difference that says nothing
WINDOWS_CELLS = (6.0, 2.0, 0.6)  # sigmas: each window's flow is the prior of the next
MOST_EVIDENCE = 6.0  # of one cell, per square pixel, so that no single edge leads a whole window
CLEARLY_BETTER = 1.1  # the ratio of squared misfits at which flow replaces the prior
STIFFNESS, STIFFENING = 0.02, 0.07  # per square pixel: without blur, and for the square of its variance

Shift = NDArray[np.float32]
"""(rows, columns, 2): at nodes from corner to corner, how far off (x, y) the donor has it, as shares of the sides."""


class Alignment(NamedTuple):
    """Where a donor shows each part of a frame, and how well."""

    shift: Shift
    strayed_px: Image  # for each cell, the part of that which the prior lacked, in pixels of the halved pictures
    misfit: Image  # the frame less the aligned donor, blurred to match


def warped(plane: NDArray, shift: Shift, peak: int = 1, **levels: float) -> NDArray:
    """Return a donor's plane of any size, laid over the frame. `levels` are those of `paint`."""
    result, modes = np.empty(plane.shape, plane.dtype), np.full(np.subtract(shift.shape[:2], 1), REPLACE, np.uint8)
    paint(result, plane, _times(shift, *plane.shape[::-1]), modes, peak=peak, feather_px=1.0, **levels)
    return result


def halved(picture: Image) -> Image:
    """Return a picture at half its size, at which donors are compared and aligned."""
    height, width = picture.shape
    return cv2.resize(picture, ((width + 1) // 2, (height + 1) // 2))


def cell_means(picture: Image) -> Image:
    """Return the mean of each cell of a halved picture."""
    more_y, more_x = (-side % HALVED_CELL_PX for side in picture.shape[:2])
    if more_y or more_x:
        picture = cv2.copyMakeBorder(picture, 0, more_y, 0, more_x, cv2.BORDER_REFLECT)
    return halved(halved(picture))


def aligned(frame: Image, donor: Image, prior: Shift) -> Alignment:
    """Align two halved pictures of brightness in about 0..1. The donor is already warped by the prior."""
    height, width = frame.shape
    columns, rows = -(-width // HALVED_CELL_PX), -(-height // HALVED_CELL_PX)
    flow_px = cv2.resize(_dense_flow(frame, donor), (columns, rows))
    frame, donor = _relit(frame), _relit(donor)
    blur = _blur_between(frame, _moved(donor, flow_px))
    donor = cv2.filter2D(donor, -1, blur)
    variance = max(float((blur * np.square(np.indices(blur.shape) - BLUR_REACH_PX)).sum()), 0)
    flow_px = _refined(flow_px, frame, _moved(donor, flow_px), STIFFNESS + STIFFENING * variance**2)

    # Flow spills from a subject onto the background, where the prior was right.
    window = WINDOWS_CELLS[-1] * max(variance / 2, 1) ** 0.5
    with_flow, without = (
        _pooled(cell_means(np.square(frame - one)), window) + NOISE**2 / 4 for one in (_moved(donor, flow_px), donor)
    )
    flow_px *= _pooled((without > CLEARLY_BETTER * with_flow).astype(np.float32), window / 2)[..., None]

    step = _times(cv2.resize(flow_px, (columns + 1, rows + 1)), 1 / width, 1 / height)
    shift = step + _at(prior, _places(columns + 1, rows + 1) + step)
    return Alignment(shift, flow_px, frame - _moved(donor, flow_px))


def covered(shift: Shift, columns: int, rows: int) -> Image:
    """Return (rows, columns): 1 where the donor holds the frame's picture, falling to 0 where it does not."""
    where = _places(*shift.shape[1::-1]) + shift
    return cv2.resize(cv2.inRange(where, (0, 0), (1, 1)), (columns, rows)) * np.float32(1 / 255)


def _dense_flow(frame: Image, donor: Image) -> Image:
    search = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(1)
    search.setPatchSize(FLOW_PATCH_PX)
    search.setPatchStride(FLOW_STRIDE_PX)
    search.setGradientDescentIterations(FLOW_STEPS)
    return search.calc(*(cv2.convertScaleAbs(np.maximum(one, 0), alpha=255) for one in (frame, donor)), None)


def _moved(donor: Image, flow_px: Image) -> Image:
    """Return a halved picture, moved by a flow for each cell."""
    where = cv2.resize(flow_px, donor.shape[::-1])
    return cv2.remap(donor, where, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE)


def _blur_between(frame: Image, donor: Image) -> Image:
    """Return the symmetric filter that makes a donor most like the frame, by least squares. Both are relit.

    It is fitted, not derived from the motion: no file tells its exposure time, and vibration is quicker than frames.
    """
    side, step = 2 * BLUR_REACH_PX + 1, max(round((frame.size / BLUR_SAMPLES) ** 0.5), 1)
    patches = sliding_window_view(donor, (side, side))[::step, ::step].reshape(-1, side * side)
    wanted = frame[BLUR_REACH_PX:-BLUR_REACH_PX:step, BLUR_REACH_PX:-BLUR_REACH_PX:step].ravel()
    # The unknowns are what each pair of opposite taps takes from the middle one, which keeps the brightness.
    pairs = side * side // 2
    own = patches[:, pairs]
    terms = patches[:, :pairs] + patches[:, :pairs:-1] - 2 * own[:, None]
    ridge = (RIDGE * float(own @ own) + 1e-9) * (2 * np.eye(pairs) + 4)
    taps = np.linalg.solve(terms.T @ terms + ridge, (wanted - own) @ terms)
    return np.concatenate([taps, [1 - 2 * taps.sum()], taps[::-1]], dtype=np.float32).reshape(side, side)


def _refined(flow_px: Image, frame: Image, donor: Image, stiffness: float) -> Image:
    """Return the flow after one Lucas-Kanade step, in which each place without texture follows its surroundings."""
    across, down = (cv2.Sobel(donor, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    error = frame - donor
    pairs = (across, across), (across, down), (down, down), (across, error), (down, error), (error, error)
    xx, xy, yy, xe, ye, ee = (cell_means(a * b) for a, b in pairs)
    u, v = cv2.split(flow_px)
    terms = np.array([xx, xy, yy, xe + xx * u + xy * v, ye + xy * u + yy * v])
    terms /= NOISE**2 + _pooled(ee, WINDOWS_CELLS[-1]) + (xx + yy) / MOST_EVIDENCE
    u = v = np.float32(0)
    for sigma in WINDOWS_CELLS:
        xx, xy, yy, xe, ye = (_pooled(term, sigma) for term in terms)
        pull = stiffness / sigma**2
        xx, yy, xe, ye = xx + pull, yy + pull, xe + pull * u, ye + pull * v
        u, v = np.array([yy * xe - xy * ye, xx * ye - xy * xe]) / (xx * yy - xy * xy)
    return cv2.merge([u, v])


def _pooled(cells: Image, sigma: float) -> Image:
    return cv2.GaussianBlur(cells, (0, 0), sigma)


def _relit(picture: Image) -> Image:
    """Return a picture less its lighting."""
    return picture - cv2.blur(picture, (LIGHT_PX, LIGHT_PX))


def _times(field: Shift, across: float, down: float) -> Shift:
    return cv2.multiply(field, (across, down, 1, 1))


def _at(field: Shift, places: Shift) -> Shift:
    where = _times(places, field.shape[1] - 1, field.shape[0] - 1)
    return cv2.remap(field, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=8)
def _places(columns: int, rows: int) -> Shift:
    return np.dstack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows))).astype(np.float32)
