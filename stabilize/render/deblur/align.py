"""Laying a sharp donor over a blurred frame: by the measured motion, then dense flow, then fine steps.

Blur reads as disagreement, so those steps and the misfit compare the frame with a donor that is blurred to match it
(Cho, Wang and Lee 2012). A blurred frame hardly says where its detail belongs, and flow that is free to follow it
makes straight lines wavy. So the more blur there is, the stiffer the flow.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.pyramid import Image
from stabilize.core.resampling import REPLACE, paint

NODE_PX = 2  # like all lengths here, in the halved pictures
BLUR_REACH_PX = 5  # each way, of the filter that matches the blur
RIDGE = 0.01  # of the donor's power, against a filter that amplifies noise
FLOW_PATCH_PX, FLOW_STRIDE_PX = 8, 3  # dense flow halves the pictures once more
NOISE = 0.004  # of the range: a difference that says nothing
FINE_STEPS, STEP_SHARE = 2, 0.8  # slopes are underestimated, so a whole step would go too far
WINDOWS_NODES = (12.0, 4.0, 1.2)  # sigmas: each window's flow is the prior of the next
MOST_EVIDENCE = 3.0  # of one node, per square pixel, so that no single edge leads a whole window
CLEARLY_BETTER = 1.1  # the ratio of squared misfits at which flow replaces the prior
STIFFNESS = 0.3  # per square pixel, without blur

Shift = NDArray[np.float32]
"""(rows, columns, 2): at nodes from corner to corner, how far off (x, y) the donor has it, as shares of the sides."""


class Alignment(NamedTuple):
    """Where a donor shows each part of a frame, and how well."""

    shift: Shift
    strayed_px: Image  # the part of that which the prior lacked, in pixels of the halved pictures
    misfit: Image  # the frame less the aligned donor, blurred to match


def warped(plane: NDArray, shift: Shift, peak: int = 1, **levels: float) -> NDArray:
    """Return a donor's plane of any size, laid over the frame. `levels` are those of `paint`."""
    result, modes = np.empty(plane.shape, plane.dtype), np.full(np.subtract(shift.shape[:2], 1), REPLACE, np.uint8)
    paint(result, plane, _times(shift, *plane.shape[::-1]), modes, peak=peak, feather_px=1.0, **levels)
    return result


def aligned(frame: Image, donor: Image, prior: Shift) -> Alignment:
    """Align two pictures of brightness in about 0..1, given roughly how. The work is done at half their size."""
    frame, donor = (cv2.resize(one, None, fx=0.5, fy=0.5) for one in (frame, donor))
    height, width = frame.shape
    nodes = (width // NODE_PX + 1, height // NODE_PX + 1)
    prior = _at(prior, _places(*nodes))

    def shift(flow_px: Image) -> Shift:
        step = _times(flow_px, 1 / width, 1 / height)
        return step + _at(prior, _places(*nodes) + step)

    flow_px = cv2.resize(_dense_flow(frame, warped(donor, prior)), nodes)
    blur = _blur_between(frame, warped(donor, shift(flow_px)))
    donor = cv2.filter2D(donor, -1, blur)
    variance = max(float((blur * np.square(np.indices(blur.shape) - BLUR_REACH_PX)).sum()), 0)
    window = WINDOWS_NODES[-1] * max(variance / 2, 1) ** 0.5

    def misfit(flow_px: Image) -> Image:
        return _relit(frame - warped(donor, shift(flow_px)))

    for _ in range(FINE_STEPS):
        flow_px = _refined(flow_px, frame, warped(donor, shift(flow_px)), STIFFNESS * (1 + variance**2))
    # Flow spills from a subject onto the background, where the prior was right.
    with_flow, without = (cv2.resize(np.square(misfit(one)), nodes) for one in (flow_px, 0 * flow_px))
    gain = (_pooled(without, window) + NOISE**2 / 4) / (_pooled(with_flow, window) + NOISE**2 / 4)
    flow_px *= _pooled((gain > CLEARLY_BETTER).astype(np.float32), window / 2)[..., None]
    return Alignment(shift(flow_px), flow_px, misfit(flow_px))


def covered(shift: Shift, columns: int, rows: int) -> Image:
    """Return (rows, columns): 1 where the donor holds the frame's picture, falling to 0 where it does not."""
    where = _places(*shift.shape[1::-1]) + shift
    return cv2.resize(cv2.inRange(where, (0, 0), (1, 1)), (columns, rows)) * np.float32(1 / 255)


def _dense_flow(frame: Image, donor: Image) -> Image:
    search = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(1)
    search.setPatchSize(FLOW_PATCH_PX)
    search.setPatchStride(FLOW_STRIDE_PX)
    return search.calc(*(cv2.convertScaleAbs(np.maximum(one, 0), alpha=255) for one in (frame, donor)), None)


def _blur_between(frame: Image, donor: Image) -> Image:
    """Return the symmetric filter that makes a donor most like the frame, by least squares on their edges.

    It is fitted, not derived from the motion: no file tells its exposure time, and vibration is quicker than frames.
    """
    size = [cv2.getOptimalDFTSize(side + 2 * BLUR_REACH_PX) for side in frame.shape]
    spectra = []
    for picture in (frame, donor):
        edges = np.zeros(size, np.float32)
        edges[: picture.shape[0], : picture.shape[1]] = _relit(picture)
        spectra.append(cv2.dft(edges))
    cross, own = (
        cv2.idft(cv2.mulSpectrums(one, spectra[1], 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT) for one in spectra
    )
    y, x = np.indices((2 * BLUR_REACH_PX + 1,) * 2).reshape(2, -1) - BLUR_REACH_PX
    ridge = RIDGE * own[0, 0] + 1e-9
    normal = own[y[:, None] - y, x[:, None] - x].astype(np.float64) + ridge * np.eye(len(y))
    wanted = (cross[y, x] + cross[-y, -x]) / 2 + ridge * ((y == 0) & (x == 0))
    taps, even = np.linalg.solve(normal, np.column_stack([wanted, np.ones(len(y))])).T
    taps += even * (1 - taps.sum()) / even.sum()  # the best of those that keep the brightness
    return taps.astype(np.float32).reshape(2 * BLUR_REACH_PX + 1, -1)


def _refined(flow_px: Image, frame: Image, donor: Image, stiffness: float) -> Image:
    """Return the flow after one Lucas-Kanade step, in which each place without texture follows its surroundings."""
    across, down = (cv2.Sobel(donor, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    error = _relit(frame - donor)
    pairs = (across, across), (across, down), (down, down), (across, error), (down, error), (error, error)
    xx, xy, yy, xe, ye, ee = (cv2.resize(a * b, flow_px.shape[1::-1]) for a, b in pairs)
    u, v = cv2.split(flow_px)
    terms = np.array([xx, xy, yy, STEP_SHARE * xe + xx * u + xy * v, STEP_SHARE * ye + xy * u + yy * v])
    terms /= NOISE**2 + _pooled(ee, WINDOWS_NODES[-1]) + (xx + yy) / MOST_EVIDENCE
    u = v = np.float32(0)
    for sigma in WINDOWS_NODES:
        xx, xy, yy, xe, ye = (_pooled(term, sigma) for term in terms)
        pull = stiffness / sigma**2
        xx, yy, xe, ye = xx + pull, yy + pull, xe + pull * u, ye + pull * v
        u, v = np.array([yy * xe - xy * ye, xx * ye - xy * xe]) / (xx * yy - xy * xy)
    return cv2.merge([u, v])


def _pooled(field: Image, sigma: float) -> Image:
    """Return a Gaussian mean. A wide one is taken at a smaller size, which is quicker."""
    if sigma < 2:
        return cv2.GaussianBlur(field, (0, 0), sigma)
    half = cv2.resize(cv2.blur(field, (3, 3)), ((field.shape[1] + 1) // 2, (field.shape[0] + 1) // 2))
    return cv2.resize(_pooled(half, sigma / 2), field.shape[::-1])


def _relit(picture: Image) -> Image:
    """Return a picture less its lighting."""
    return picture - cv2.blur(picture, (2 * BLUR_REACH_PX + 1,) * 2)


def _times(field: Shift, across: float, down: float) -> Shift:
    return cv2.multiply(field, (across, down, 1, 1))


def _at(field: Shift, places: Shift) -> Shift:
    where = _times(places, field.shape[1] - 1, field.shape[0] - 1)
    return cv2.remap(field, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=8)
def _places(columns: int, rows: int) -> Shift:
    return np.dstack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows))).astype(np.float32)
