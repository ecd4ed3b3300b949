"""From a stream of motions to a stream of plans: for each frame, where to sample it and its donors.

A shot is planned in overlapping windows, each starting from the corrections that the one before has settled. Memory
and time a frame therefore do not depend on the clip's length.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Layout
from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import transformed
from stabilize.core.rates import frames_in
from stabilize.motion.record import Motion, by_shot, with_followers
from stabilize.options import Options
from stabilize.path.borders import FREE_DEPTH, MAX_DEPTH, EdgeProbes, Seams
from stabilize.path.choice import chosen_path
from stabilize.path.correction import COUNT, Array, Basis, enlargement, zoomed
from stabilize.path.follow import followed, with_subject
from stabilize.path.level import level_turns
from stabilize.path.need import helping, jitter_left, shaking, solid, unbroken, vibrating
from stabilize.path.optics import Optics, field_degrees, shears
from stabilize.path.plan import Mesh, Plan, Reason, donor_reach
from stabilize.path.quadratic import Limits
from stabilize.path.shot import SLOWEST_FPS, Shot
from stabilize.path.trouble import askew, first_reasons, pressed
from stabilize.path.wobble import shake, wobble

Proposal = tuple[Motion, Mesh | None]
"""A frame's motion, and the mesh that a method wants for it; None leaves the path to `options.path`."""

LOOK_AHEAD = 7.0  # in units of the smoothing time; a frame further away moves a correction by under 1%
LOOK_AHEAD_FRAMES = (60, 1500)
LOCK_LOOK_AHEAD_S = 10.0
FRAMING_LOOK_AHEAD_S = 30.0  # to choose a framing that lasts
LOCK_MARGIN = 0.5  # of the border, kept back when a lock chooses its zoom with more of the shot still to come
WINDOW_FRAMES = 60  # settled at a time, at least
SUBJECT_S = 0.5  # each way: a subject stays in the rows for longer than a jolt blurs them
CONTEXT_S = 0.5  # no frame's wobble or donors depend on one further away


@dataclass
class _Key:
    """A frame that takes part in the path, with the hidden frames that follow it."""

    number: int
    motion: Motion
    wanted: Mesh | None
    hidden: list[Motion]
    local: NDArray[np.float32] | None = None  # the correction beyond a homography, at the nodes of the source
    seams: Seams | None = None
    surveyed: bool = False
    turn: float = 0.0  # the angle that levels it


def plans(proposals: Iterable[Proposal], layout: Layout, fps: float, options: Options) -> Iterator[Plan]:
    """Yield each frame's plan."""
    planner = _Planner(layout, fps, options)
    look_ahead, context = _look_ahead(fps, options), planner.context
    for shot in by_shot(proposals, lambda proposal: proposal[0].kind):
        keys: list[_Key] = []
        planner.optics = Optics(planner.geometry, options)
        settled, number = np.zeros((0, COUNT)), 0
        for (motion, wanted), hidden in with_followers(shot, lambda proposal: proposal[0].kind == "hidden"):
            if len(keys) - len(settled) >= max(WINDOW_FRAMES, look_ahead // 2, context) + look_ahead:
                end = len(keys) - look_ahead
                yield from planner.window(keys, settled, end)
                keys, settled = keys[end - context :], planner.corrections[end - context : end]
            if options.path == "lock" and motion.anchored is not None:
                motion = replace(motion, transform=motion.anchored)
            keys.append(_Key(number, motion, wanted, [motion for motion, _ in hidden]))
            number += 1 + len(hidden)
        yield from planner.window(keys, settled, len(keys))


def _look_ahead(fps: float, options: Options) -> int:
    chooses_framing = options.is_steered or (options.holds_framing and options.zoom is None)
    seconds = [LOOK_AHEAD * options.smooth_s]
    seconds += [LOCK_LOOK_AHEAD_S] * (options.path == "lock") + [FRAMING_LOOK_AHEAD_S] * chooses_framing
    return int(np.clip(max(seconds) * max(fps, SLOWEST_FPS), *LOOK_AHEAD_FRAMES))


class _Planner:
    def __init__(self, layout: Layout, fps: float, options: Options) -> None:
        self.geometry, self.options = Geometry(layout), options
        self.reach, self.context = donor_reach(layout, fps, options), frames_in(CONTEXT_S, fps)
        self.basis, self.probes = Basis(self.geometry), EdgeProbes(self.geometry)
        self.corrections, self.optics = np.zeros((0, COUNT)), Optics(self.geometry, options)

    def window(self, keys: list[_Key], settled: Array, end: int) -> Iterator[Plan]:
        """Yield the plans of the keys from the last settled one up to `end`."""
        geometry = self.geometry
        if len(keys) < 2:
            # A frame with nothing to measure keeps the framing, since it may be no cut to a viewer.
            zoom = enlargement(self.corrections[-1:]).max(initial=1) if self.options.holds_framing else 1
            yield from (self._plan(m, zoomed(self.options.zoom or zoom)) for m in (keys[0].motion, *keys[0].hidden))
            return
        shot = Shot([key.motion for key in keys], geometry)
        optics = self.optics
        if keys[0].wanted is None and not self.options.rigid:
            optics.learn(shot, next(key.number for key in keys if not key.surveyed))
        field = field_degrees(optics.lens) if optics.lens else None
        corrections, jitters, reasons = self._path(shot, keys, settled, whole=end == len(keys))
        self.corrections = corrections
        for index, key in enumerate(keys[len(settled) : end], len(settled)):
            plan = replace(
                self._plan(key.motion, corrections[index], reasons[index]),
                jitter_px=tuple(jitters[index].tolist()),
                lens_degrees=field,
                readout=optics.readout,
            )
            mesh = plan.mesh if key.local is None else plan.mesh + geometry.sample(key.local, plan.mesh)
            if optics.lens:
                mesh = mesh + geometry.sample(optics.bend(key.number, plan.correction[:2, 2]), plan.mesh)
            donors = key.seams.donors(shot, index, mesh) if key.seams else []
            yield replace(plan, mesh=mesh, donors=tuple((keys[i].number - key.number, m) for i, m in donors))
            # Hidden frames go along between their neighbours, so that they jump no more than they did.
            between = np.linspace(corrections[index], corrections[min(index + 1, len(keys) - 1)], len(key.hidden) + 2)
            yield from map(self._plan, key.hidden, between[1:], strict=False)

    def _plan(self, motion: Motion, correction: Array, trouble: Reason | None = "lost track") -> Plan:
        matrix = self.basis.matrices(correction)
        mesh = np.asarray(cv2.perspectiveTransform(self.geometry.nodes, matrix))
        return Plan(motion, matrix, mesh, zoom=float(enlargement(correction)), trouble=trouble)

    def _path(
        self, shot: Shot, keys: list[_Key], settled: Array, *, whole: bool
    ) -> tuple[Array, Array, list[Reason | None]]:
        """Return for each key its correction, its jitter before and after, and why it fell short, if it did."""
        basis, options, none = self.basis, self.options, np.zeros((shot.length, COUNT))
        steps, helps = basis.steps(none, shot.transforms), helping(shot)
        if keys[0].wanted is not None:  # A method that averages the transforms would spread their jolt.
            helps *= unbroken(shot)
        is_plain = options.path == "smooth" and not options.is_steered
        shakes = shaking(shot, shot.without_handovers(steps), basis) if is_plain else np.ones(shot.length)
        need, wanted, turns = helps * shakes, None, None
        self._survey(shot, keys, steps, need)
        borders = self._borders(keys, LOCK_MARGIN if options.path == "lock" and not len(settled) and not whole else 0)
        if keys[0].wanted is not None:
            wanted = need[:, None] * basis.fitted(np.array([key.wanted for key in keys]) - self.geometry.nodes)
        if options.level is not None:
            turns = _levelled(shot, keys, len(settled)) - np.radians(options.level)
        if options.follow:
            shot = with_subject(shot, [key.local for key in keys])
            need = helps = helping(shot)
        leans = shears(shot.stacked([key.local for key in keys]), self.geometry).T
        corrections, hold = chosen_path(
            shot, basis, options, borders=borders, leans=leans, settled=settled, need=need, wanted=wanted, turns=turns
        )
        reasons: dict[Reason, NDArray[np.bool_]] = {
            "lost subject": ~followed(shot) & bool(options.follow),
            "lost track": np.append(False, shot.confidences[1:] == 0),
            "no shake": shakes < 0.5,
            "left alone": helps < 0.5,
            "corrected less": pressed(shot, basis, corrections, borders) | askew(corrections, turns),
            "lock let go": hold < 0.5,
        }
        jitters = np.column_stack([jitter_left(shot, basis, x) for x in (none, corrections)])
        return corrections, jitters, first_reasons(reasons)

    def _survey(self, shot: Shot, keys: list[_Key], steps: Array, need: Array) -> None:
        """Find each key's local correction and seams, unless an earlier window held all that they depend on."""
        numbers, shaken = np.array([key.number for key in keys]), shake(shot, steps, self.basis)
        # A camera that corrects its own rolling shutter passes for a global one, until it vibrates.
        differ = [self.optics.rows_differ(key.number) for key in keys]
        solidity = np.maximum(solid(shot, SUBJECT_S) * differ, vibrating(shot, SUBJECT_S))
        stretch = (shot.confidences == 0).cumsum()  # Pixels cannot be followed across a move that was not measured.
        firsts = np.maximum(numbers.searchsorted(numbers - self.reach), stretch.searchsorted(stretch))
        ends = np.minimum(numbers.searchsorted(numbers + self.reach, "right"), stretch.searchsorted(stretch, "right"))
        for index, key in enumerate(keys):
            if key.surveyed:
                continue
            key.surveyed = index + self.context < len(keys)
            if not self.options.rigid:
                local = (
                    wobble(shot, index, shaken, self.optics, key.number, solidity[index])
                    if key.wanted is None
                    else self._beyond_homography(key.wanted)
                )
                key.local = local * np.float32(need[index])
            if self.options.borders == "fill":
                key.seams = Seams(shot, self.probes, index, int(firsts[index]), int(ends[index]) - 1, self.reach)

    def _beyond_homography(self, mesh: Mesh) -> NDArray[np.float32]:
        nodes = self.geometry.nodes
        matrix = self.basis.matrices(self.basis.fitted(mesh - nodes))
        rest = (mesh - transformed(matrix, nodes)).astype(np.float32)
        return self.geometry.sample(rest, transformed(np.linalg.inv(matrix), nodes))

    def _borders(self, keys: list[_Key], margin: float) -> Limits:
        probes, unfilled = self.probes, FREE_DEPTH if self.options.borders == "crop" else MAX_DEPTH
        room = np.empty((len(keys), len(probes.nodes)))
        for row, key in zip(room, keys, strict=True):
            row[:] = (key.seams.depth if key.seams else unfilled) * (1 - margin)
            if key.local is not None:
                row -= (key.local.reshape(-1, 2)[probes.nodes] * probes.normals).sum(axis=-1)
        # Some correction must always be allowed, whatever the local one asks.
        least = FREE_DEPTH / 2 - (1 - 1 / self.options.zoom_limit) * probes.edges / 2
        bends = np.stack([self.optics.bend(keys[-1].number, axis).reshape(-1, 2)[probes.nodes] for axis in np.eye(2)])

        def true_sides(corrections: Array) -> Array:
            matrices = self.basis.matrices(corrections)
            return probes.beyond(transformed(matrices, probes.points) + np.tensordot(matrices[:, :2, 2], bends, 1)) / PX

        return Limits(
            self.basis.along(probes.points, probes.normals), np.maximum(room, least) / PX, true_sides=true_sides
        )


def _levelled(shot: Shot, keys: list[_Key], settled: int) -> Array:
    """Return the angles that turn the keys to the usual roll, and note them for the next window."""
    turns = level_turns(shot, np.array([key.turn for key in keys[:settled]]))
    for key, turn in zip(keys, turns, strict=True):
        key.turn = turn
    return turns
