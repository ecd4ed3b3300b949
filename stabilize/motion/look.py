"""A subject's look: a correlation filter that answers to it, and not to what has been around it.

This is the background-aware filter of Galoogahi, Fagg and Lucey (2017), on the directions of edges and on colours.
"""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from stabilize.core.pyramid import Image

Array = NDArray[np.float64]
Spectrum = NDArray[np.complex64]

CELL_PX = 4  # of a window; each cell has one value of each feature
SUBJECT_CELLS = 12  # the geometric mean of its sides
AROUND_CELLS = 28  # added to each of them, for the background and the search
PEAK_CELLS = 0.9  # the standard deviation of the answer that the filter is to give
DIRECTIONS = 12
FAINT_EDGE = 0.02  # of the range, over two pixels: weaker edges are not raised to full strength
LIKENESS = 0.4  # its weight beside edges and brightness, as a feature and in choosing a match
STIRRING = 0.8  # the weight of what changes otherwise than the scene
RENEWAL = 0.03  # the share of the look that a usual frame renews
FIRST = 0.15  # and the share that stays the first frame's
FIRST_ROUNDS, ROUNDS = 12, 2  # of the solver, which later starts from the filter that it has
STIFFNESS = 1.0  # its penalty, as a share of the features' mean power


class Look:
    """Pictures are (rows, columns, 3): brightness, what moves otherwise than the scene, and likeness in colour."""

    def __init__(self, picture: Image, centre: Array, sides: Array) -> None:
        self._step_px = float(np.sqrt(sides.prod())) / SUBJECT_CELLS
        cells = sides / self._step_px
        self._cells = np.array([fft.next_fast_len(round(side) + AROUND_CELLS, real=True) for side in cells])
        x, y = np.meshgrid(*(np.arange(count) - (count - 1) / 2 for count in self._cells))
        self._support = np.hypot(x / max(cells[0], 2), y / max(cells[1], 2)) <= 0.5  # A box's corners are background.
        self._taper = cv2.createHanningWindow(self._cells.tolist(), cv2.CV_32F) ** 0.5
        self._shifts = np.stack(np.meshgrid(*(fft.fftfreq(count, 1 / count) for count in self._cells)), axis=-1)
        self._wanted = fft.rfft2(np.exp(-(self._shifts**2).sum(axis=-1) / (2 * PEAK_CELLS**2)).astype(np.float32))
        self._box = fft.rfft2(self._support / np.float32(self._support.sum())).conj()
        self._first = self._features(self._window(picture, centre, 1.0))
        self._seen, self._filter, self._count = self._first.copy(), np.zeros_like(self._first), 1
        self._solve(FIRST_ROUNDS)

    def find(self, picture: Image, start: Array, scale: float, straying: float) -> tuple[float, Array]:
        """Return the answer at the best match, which is 1 for the look as it has been, and where that is.

        A match loses `straying` by lying the subject's size from `start`.
        """
        away = np.minimum((self._shifts**2).sum(axis=-1) / SUBJECT_CELLS**2, 1)
        window = self._window(picture, start, scale)
        answers = self._answers(self._features(window)) / self._own_answer
        likeness = fft.irfft2(fft.rfft2(window[-1]) * self._box, answers.shape)
        y, x = np.unravel_index((answers + likeness - straying * away).argmax(), answers.shape)
        around = answers.take([y - 1, y, y + 1], axis=0, mode="wrap").take([x - 1, x, x + 1], axis=1, mode="wrap")
        return float(answers[y, x]), start + (self._shifts[y, x] + summit(around)) * self._step_px * scale

    def renew(self, picture: Image, centre: Array, scale: float, pace: float) -> None:
        """Take in how the subject and its background look now, in a frame that lasts `pace` of a usual one."""
        self._count += 1
        share = max(RENEWAL * pace, 1 / self._count)
        latest = self._features(self._window(picture, centre, scale))
        self._seen += share * (latest + FIRST * (self._first - latest) - self._seen)
        self._solve(ROUNDS)

    def _answers(self, features: Spectrum) -> Image:
        return np.asarray(fft.irfft2((features * self._filter.conj()).sum(axis=0), self._taper.shape))

    def _solve(self, rounds: int) -> None:
        """Alternate between the filter that answers best and one that is no larger than the subject (ADMM)."""
        power = (np.abs(self._seen) ** 2).sum(axis=0)
        gain, excess = self._seen / (power + STIFFNESS * power.mean() + 1e-9), np.zeros_like(self._seen)
        for _ in range(rounds):
            start = self._filter - excess
            free = start + gain * (self._wanted - (start.conj() * self._seen).sum(axis=0)).conj() + excess
            self._filter = fft.rfft2(fft.irfft2(free, self._taper.shape) * self._support)
            excess = free - self._filter
        self._own_answer = max(float(self._answers(self._seen)[0, 0]), 1e-9)

    def _window(self, picture: Image, centre: Array, scale: float) -> Image:
        """Return the features (channels, rows, columns) of the cells around a point. The last is the likeness."""
        window = patch(picture, centre, self._cells * CELL_PX, self._step_px * scale / CELL_PX)
        luma = np.ascontiguousarray(window[..., 0])
        strength, turn = cv2.cartToPolar(cv2.Sobel(luma, -1, 1, 0, ksize=1), cv2.Sobel(luma, -1, 0, 1, ksize=1))
        rows, columns = np.ogrid[: luma.shape[0], : luma.shape[1]]
        count, direction = self._cells.prod(), (turn * (DIRECTIONS / (2 * np.pi)) + 0.5).astype(int) % DIRECTIONS
        bins = direction * count + (rows // CELL_PX * self._cells[0] + columns // CELL_PX)
        edges = (
            np.bincount(bins.ravel(), strength.ravel(), DIRECTIONS * count).reshape(-1, *self._taper.shape) / CELL_PX**2
        )
        edges = np.sqrt(edges / (cv2.blur(edges.sum(axis=0), (3, 3)) + FAINT_EDGE))
        means = cv2.resize(window, self._cells, interpolation=cv2.INTER_AREA) * [1, STIRRING, LIKENESS]
        return np.concatenate([edges, means.transpose(2, 0, 1)], dtype=np.float32)

    def _features(self, window: Image) -> Spectrum:
        return np.asarray(fft.rfft2((window - window.mean(axis=(1, 2), keepdims=True)) * self._taper))


def patch(picture: Image, centre: Array, sides: NDArray[np.generic], step_px: float) -> Image:
    """Return `sides` (across, down) samples of a picture around a point, `step_px` apart."""
    counts = sides.astype(int)
    warp = np.column_stack([step_px * np.eye(2), centre - step_px * (counts - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(picture, warp, counts, None, flags, cv2.BORDER_REPLICATE))


def summit(around: Image) -> Array:
    """Return how far (across, down) from the middle of 3x3 scores their peak is."""
    before, after = np.array([around[1, ::2], around[::2, 1]]).T
    return np.asarray(((after - before) / np.maximum(4 * around[1, 1] - 2 * (before + after), 1e-9)).clip(-1, 1))
