"""How quickly the picture's shape may be corrected, and what happens to the part that has to be left."""

from dataclasses import replace

import cv2
import numpy as np

from stabilize.core.geometry import PX
from stabilize.core.homography import transformed
from stabilize.options import Options
from stabilize.path.correction import Basis
from stabilize.path.limits import SHAPE_RATE, rates
from stabilize.path.optics import Optics
from stabilize.path.planner import plans
from stabilize.path.shot import Shot
from tests.path.cameras import GEOMETRY, LAYOUT, moving, zooms

COUNT = 60
ACROSS, ROTATION, SCALE, TILT = 0, 2, 3, 6
SOLID, LOOSE = np.array([5.0, 0.3]), np.array([5.0, 3.0])  # jitters: as it is, and beyond the transforms


def steps():
    found = np.zeros((COUNT, 8))
    found[:, :2] = np.diff(np.random.default_rng(0).normal(0, 1, (COUNT + 1, 2)), axis=0)
    return found


def planned(motions, **changes):
    return list(plans(((replace(motion, **changes), None) for motion in motions), LAYOUT, 30, Options()))


def jolts_px(found, point):
    """Return the corrected acceleration of the scene at a point."""
    matrices = np.array([plan.correction for plan in found])
    back = np.linalg.solve(matrices[:-1], np.array([plan.motion.transform for plan in found[1:]]) @ matrices[1:])
    changes = transformed(back[:-1], point[None]) + transformed(np.linalg.inv(back[1:]), point[None]) - 2 * point
    return np.linalg.norm(changes[:, 0], axis=1) / PX


def test_errors_that_cancel_where_the_detail_is_add_no_jolt_there():
    focus, noisy = np.array([0.5, 0]), steps()
    noisy[30:33, [SCALE, ACROSS]] += -20, 10
    heeding, ignoring = (jolts_px(planned(moving(noisy), focus=at), focus).max() for at in (focus, None))
    assert heeding < ignoring / 2


def test_a_jolted_lens_is_undone_only_in_a_solid_scene():
    breathing = steps()
    breathing[:, SCALE] = 1.8 * SHAPE_RATE / PX * (-1) ** np.arange(COUNT)
    solid, loose = (planned(moving(breathing), jitter_px=jitter) for jitter in (SOLID, LOOSE))
    assert jolts_px(solid, np.array([0.9, 0])).mean() < 0.3
    assert np.abs(np.diff(np.log(zooms(loose)))).max() < 0.6 * SHAPE_RATE


def test_the_width_changes_no_faster_over_two_frames_in_a_solid_scene():
    lunge = steps()
    lunge[25:31, SCALE] = 15
    widths = np.log(zooms(planned(moving(lunge), jitter_px=SOLID)))
    assert SHAPE_RATE < np.abs(widths[2:] - widths[:-2]).max() < 2.3 * SHAPE_RATE


def test_a_subject_that_fills_the_picture_is_not_tilted_to_and_fro():
    turning = 8 * steps()
    turning[:, TILT] = turning[:, ACROSS] / 2
    solid, loose = (
        np.abs(np.diff([plan.correction[2, 0] for plan in planned(moving(turning), jitter_px=jitter)])).max()
        for jitter in (SOLID, LOOSE)
    )
    assert loose < SHAPE_RATE < solid / 3


def test_a_subject_that_is_alone_in_its_rows_is_not_bent():
    motions, random = list(moving(steps())), np.random.default_rng(1)
    for number, motion in enumerate(motions):
        curve = np.zeros(GEOMETRY.nodes.shape, np.float16)
        curve[-6:, :, 0] = (random.normal(0, 3) + 13 * (28 <= number < 33)) * PX
        motions[number] = replace(motion, curve=curve, residual=curve)
    bends = [plan.mesh - cv2.perspectiveTransform(GEOMETRY.nodes, plan.correction) for plan in planned(motions)]
    assert np.abs(bends).max() < 4 * PX


def test_proven_jello_is_corrected_although_the_regions_disagree():
    motions, y = list(moving(steps())), GEOMETRY.nodes[..., 1]
    for number, motion in enumerate(motions):
        curve = np.dstack([8 * PX * np.sin(12 * y + 2.5 * number), 0 * y]).astype(np.float16)
        motions[number] = replace(motion, curve=curve, residual=curve, jitter_px=LOOSE)
    proven, unproven = (planned(motions, waves=waves)[30] for waves in (np.array([5 * PX]), None))
    bends = [np.abs(p.mesh - cv2.perspectiveTransform(GEOMETRY.nodes, p.correction)).max() for p in (proven, unproven)]
    assert bends[1] < 2 * PX < 3.5 * PX < bends[0]


def test_a_late_second_frame_invents_no_jump_under_strong_shake():
    pan = steps()
    pan[:8, :2] = [[0, 0], [6, 1], [6, 0], [10, -5], [4, -3], [6, -2], [11, 5], [6, 6]]
    pan[8:, ACROSS] += 6
    motions = [replace(motion, time_s=(n + bool(n)) / 30) for n, motion in enumerate(moving(pan))]
    assert jolts_px(planned(motions), np.zeros(2)).max() < 0.5


def with_rows(motions, shears):
    """Return the motions, each with its rows shifted across in proportion to their height."""
    y = GEOMETRY.nodes[..., 1]
    curves = (np.dstack([shear * y, 0 * y]).astype(np.float16) for shear in shears)
    return [replace(motion, curve=curve, residual=curve) for motion, curve in zip(motions, curves, strict=True)]


def test_a_vibration_is_not_taken_for_a_global_shutter():
    random = np.random.default_rng(0)
    shaken = np.diff(random.normal(0, 3, (3001, 2)), axis=0)
    for shear, rows_differ in ((0.003, 0), (0.03, 1)):
        optics = Optics(GEOMETRY, Options())
        optics.learn(Shot(with_rows(moving(shaken), random.normal(0, shear, len(shaken))), GEOMETRY), 0)
        assert (optics.readout, optics.rows_differ(0)) == (None, rows_differ)


def test_a_violent_roll_does_not_pump_the_width():
    rolling = steps()
    rolling[:, ROTATION] = 30 * np.sin(np.arange(COUNT) / 2)
    rolling[:, SCALE] = 12 * np.sin(np.arange(COUNT) / 3)
    widths = np.log(zooms(planned(moving(rolling), jitter_px=SOLID)))
    assert np.abs(widths[2:] - widths[:-2]).max() < 2.2 * SHAPE_RATE


def test_the_limit_on_the_width_counts_a_lean_that_is_turned():
    rolled, leans = np.zeros((COUNT, 9)), np.tile([0.3, 0], (COUNT, 1))
    rolled[:, ROTATION] = np.linspace(-20, 20, COUNT)
    in_two = rates(Shot(list(moving(steps())), GEOMETRY), 0 * rolled[1:], leans, holds_framing=False)[1]
    rows = np.array([[1, 0.3], [0, 1]]) @ Basis(GEOMETRY).matrices(rolled)[:, :2, 0].T
    assert np.abs(in_two.true_sides(rolled)[:, 0] * PX - np.linalg.norm(rows, axis=0)).max() < SHAPE_RATE / 10


def test_a_drift_that_the_regions_do_not_show_is_no_shake():
    snow, shake = (planned(moving(steps() / 2), jitter_px=np.array([1.1, left])) for left in (1.05, 0.6))
    assert all(np.allclose(plan.correction, np.eye(3)) for plan in snow)
    assert jolts_px(shake, np.zeros(2)).max() < 0.1
