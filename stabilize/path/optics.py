"""The camera's lens and the time that it takes to read a frame, found from a shot's own shake.

Both tie the shape of the picture to the camera's motion. The wobble's correction takes out the quick part of that with
no model. A model also gives the slow part: a fisheye's corners under a held path, and verticals that lean in a pan.
Changes between frames are compared throughout, since steady parallax has none.
"""

from functools import cached_property
from math import degrees
from typing import NamedTuple

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.rates import frames_in
from stabilize.options import LENS_DEGREES, Lens, Options
from stabilize.path.correction import Array
from stabilize.path.shot import Shot

LEAST_FRAMES = 20
LEAST_JOLT = 0.5 * PX  # RMS, between frames: less shake shows nothing of the camera
REFITS = 4
LENS_EVIDENCE = 0.6  # the share of the bow's changes that the camera's must explain
READOUT_ERRORS, GLOBAL_ERRORS = 10.0, 2.5  # the standard errors by which a readout must be there, or be too short
GLOBAL_SCATTER = 0.6  # in readouts: a vibration shears the picture by more, though not in step with the measured shake
LEAST_FIELD_DEGREES = 60.0  # a fisheye that is narrower is as good as a pinhole
LEAST_READOUT = 0.15  # of a frame's time
ALONG_AXIS = 0.9  # the cosine within which a readout runs down or across the picture
ONSET_S = 1.0  # what is found in mid-shot takes effect over this time


class _Coupling(NamedTuple):
    factor: complex = 0j
    error: float = np.inf  # the factor's standard error
    scatter: float = np.inf  # the usual miss, over the usual cause
    explained: float = 0.0  # the share of the effects' power


class Optics:
    """What is known of one shot's camera. It is learnt once, from the first window that shows it clearly."""

    def __init__(self, geometry: Geometry, options: Options) -> None:
        self.geometry, self._seeks_lens = geometry, options.lens == "auto"
        self.lens = options.lens if isinstance(options.lens, Lens) and not options.rigid else None
        self._delay = 0j  # the point x + iy is read Re(conj(delay) * point) frames after the centre
        self._lens_from = self._delay_from = -np.inf  # the frames at which they were found
        self._global_from = np.inf  # and the shutter to be a global one
        self._onset = 1

    @property
    def readout(self) -> float | None:
        """The time from the first row to the last as a share of a frame's, if a rolling shutter was found."""
        across, down = self.geometry.extent
        return 2 * (abs(self._delay.real) * across + abs(self._delay.imag) * down) or None

    def learn(self, shot: Shot, first_unplanned: int) -> None:
        """Look for whatever is not yet known."""
        start, self._onset = first_unplanned or -np.inf, frames_in(ONSET_S, shot.fps)
        if self._seeks_lens and not self.lens:
            self.lens, self._lens_from = _lens(shot), start
        if not self._delay and self._global_from == np.inf:
            delay = _delay(shot)
            self._delay, self._delay_from = delay or 0j, start
            if delay == 0:
                self._global_from = start

    def rows_differ(self, number: int) -> float:
        """Return, from 0 to 1, whether the camera may move a frame's rows apart. Else only a subject does."""
        return 1.0 if self.lens else 1 - self._share(number, self._global_from)

    def lean(self, number: int, speed: Array) -> NDArray[np.float32]:
        """Return where to sample each node so that all rows show one moment, given the camera's move in a frame."""
        times = np.array([self._delay.real, self._delay.imag]) * self._share(number, self._delay_from)
        return np.asarray(cv2.transform(self.geometry.nodes, -speed[:, None] * times), np.float32)

    def bend(self, number: int, shift: Array) -> NDArray[np.float32]:
        """Return what the lens adds at each node to a homography that moves the centre by `shift`."""
        if not self.lens:
            return np.zeros(self.geometry.nodes.shape, np.float32)
        field = np.asarray(self._share(number, self._lens_from) * (self._bends @ shift), np.float32)
        return self.geometry.sample(field, self.geometry.nodes - shift / 2)  # as it is half-way there

    @cached_property
    def _bends(self) -> Array:
        assert self.lens
        return _bends(self.lens, self.geometry)

    def _share(self, number: int, found: float) -> float:
        return min(max((number - found) / self._onset, 0.0), 1.0)


def field_degrees(lens: Lens) -> float:
    """Return the field of view along the long side."""
    return 2 * degrees(float(_angles(lens, np.ones(1))[0][0]))


def _angles(lens: Lens, radii: Array) -> tuple[Array, Array]:
    """Return the angle from the axis that each radius shows, and how fast the radius grows with it."""
    angles = np.linspace(0, np.pi * 0.75, 256)
    table = lens.focal * angles * polyval(angles**2, [1, *lens.distortion])
    rising = np.minimum.accumulate(np.gradient(table, angles)) > 0  # A calibration holds only within its picture.
    found = np.interp(radii, table[rising], angles[rising])
    return found, np.interp(found, angles, np.gradient(table, angles))


def _bends(lens: Lens, geometry: Geometry) -> Array:
    """Return (rows, columns, 2, 2): how each node moves with a shift, beyond what `motion.shutter` calls rigid."""
    nodes, turned = geometry.nodes, geometry.is_portrait
    radii = np.maximum(np.linalg.norm(nodes, axis=-1), 1e-6)
    angles, slopes = _angles(lens, radii)
    outward = np.einsum("...i,...j->...ij", *[nodes / radii[..., None]] * 2)
    around = (radii / np.tan(angles))[..., None, None] * (np.eye(2) - outward)
    flows = (slopes[..., None, None] * outward + around) / lens.focal - np.eye(2)
    # Perspective is whatever is seen along the rows.
    along, axis = nodes[..., int(turned)], int(turned)
    for move in range(2):
        term = along * nodes[..., move]
        flows[..., move] -= (nodes * nodes[..., move, None]) * _slope(term, flows[..., axis, move])
    mean = flows.mean(axis=(0, 1))
    return np.asarray((flows - mean) / (1 + mean.diagonal()))


def _slope(term: Array, values: NDArray[np.floating]) -> Array:
    """Return the coefficient of a term (rows, columns) in each field of values."""
    term = term - term.mean()
    return np.asarray(np.tensordot(values, term, 2) / np.square(term).sum())


def shears(fields: NDArray[np.floating], geometry: Geometry) -> Array:
    """Return (2, ...): how far each field moves across for each unit down, and down for each unit across."""
    return np.array([_slope(geometry.nodes[..., 1 - axis], fields[..., axis]) for axis in range(2)])


def _bow(fields: NDArray[np.floating], geometry: Geometry) -> Array:
    """Return how much each field bows the rows. A lens does that as the camera nods; a rolling shutter never does."""
    turned = int(geometry.is_portrait)
    return _slope(geometry.nodes[..., turned] ** 2, fields[..., 1 - turned].astype(np.float64))


def _lens(shot: Shot) -> Lens | None:
    """Return the fisheye, of radius proportional to angle, that bows the picture as this shot's shake does."""
    geometry, nod = shot.geometry, int(not shot.geometry.is_portrait)
    factor, *_, explained = _coupling(shot, shot.transforms[:, nod, 2], _bow(shot.residuals, geometry))
    if (bow := factor.real) >= 0 or explained < LENS_EVIDENCE:
        return None
    fields = np.linspace(LEAST_FIELD_DEGREES, LENS_DEGREES[1], 12)
    bows = [-float(_bow(_bends(Lens.fisheye(field), geometry)[..., nod], geometry)) for field in fields]
    return Lens.fisheye(float(np.interp(-bow, bows, fields))) if -bow > bows[0] else None


def _delay(shot: Shot) -> complex | None:
    """Return the delay of a rolling shutter, 0 for a global one, or None if the shake does not tell.

    A rolling shutter shears and stretches the picture by the camera's speed, and so the flow by its change.
    """
    x, y = np.moveaxis(shot.geometry.nodes, 2, 0)
    across, down = np.moveaxis(shot.residuals.astype(np.float64), 3, 0)
    stretch = shot.transforms[:, 0, 0] - shot.transforms[:, 1, 1] + _slope(x, across) - _slope(y, down)
    shear = shot.transforms[:, 0, 1] + shot.transforms[:, 1, 0] + shears(shot.residuals, shot.geometry).sum(axis=0)
    moves = (shot.transforms[:, 0, 2] + 1j * shot.transforms[:, 1, 2]) * np.append(1, shot.usual_s / shot.gaps_s)
    changes = np.convolve(np.pad(moves, 2, "edge"), [-1 / 12, 2 / 3, 0, -2 / 3, 1 / 12], "valid")
    delay, error, scatter, _ = _coupling(shot, changes, stretch + 1j * shear)
    side = 2 * min(shot.geometry.extent)
    if (abs(delay) + GLOBAL_ERRORS * error) * side < LEAST_READOUT and scatter * side < GLOBAL_SCATTER:
        return 0j
    for axis, extent in zip((1, 1j), shot.geometry.extent, strict=True):
        along = (delay / axis).real
        if abs(along) > max(ALONG_AXIS * abs(delay), READOUT_ERRORS * error, LEAST_READOUT / 2 / extent):
            return complex(axis * np.clip(along, -1 / 2 / extent, 1 / 2 / extent))
    return None


def _coupling(shot: Shot, causes: NDArray[np.inexact], effects: NDArray[np.inexact]) -> _Coupling:
    """Return how the changes of the effects follow those of the causes."""
    sound = np.convolve(shot.confidences == 1, np.ones(6), "valid") == 6 if shot.length > LEAST_FRAMES else []
    if np.sum(sound) < LEAST_FRAMES:
        return _Coupling()
    cause, effect = (np.diff(values)[2:-2][sound] for values in (causes, effects))
    powers = np.abs(cause) ** 2
    if powers.mean() < LEAST_JOLT**2:
        return _Coupling()
    weights = even = 1 / np.maximum(powers / powers.mean(), 1)  # or one jolt would decide
    for _ in range(REFITS):
        factor = complex(weights @ (effect * cause.conj()) / (weights @ powers))
        misses = np.abs(effect - factor * cause) ** 2 + 1e-18
        weights = even / np.maximum(misses / np.median(misses), 1)
    error = np.sqrt((weights**2 * misses) @ powers) / (weights @ powers)
    explained = 1 - even @ misses / (even @ np.abs(effect) ** 2 + 1e-18)
    return _Coupling(factor, error, np.sqrt(np.median(misses) / (np.median(powers) + 1e-18)), explained)
