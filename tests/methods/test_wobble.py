"""What no single warp corrects: a rolling shutter and parallax. The network does, so each is compared with none."""

import cv2
import numpy as np
import pytest

from stabilize.core.geometry import PX, Geometry
from stabilize.methods import guided
from stabilize.options import Options
from tests.methods.filming import HEIGHT, MARGIN_PX, WIDTH, Pictures, filmed, jitter, located, run, shake, still

SCENE, COUNT = still(), 36
Y, X = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)


def bent(offsets):
    """Return a picture for each field of offsets (height, width, 2) into the scene."""
    return [cv2.remap(SCENE, np.float32(np.dstack([X, Y]) + MARGIN_PX + o), None, cv2.INTER_CUBIC) for o in offsets]


def worst_jitter(pictures, patches):
    return max(jitter(located(pictures[3:-3], SCENE, *patch)) for patch in patches)


def most_bend_px(clip):
    pictures, options = Pictures(clip, np.arange(len(clip)) / 30), Options()
    nodes = Geometry(pictures.layout).nodes
    plans = guided.plan(guided.measure(pictures, options, anchored=False), pictures.layout, 30, options)
    return max(np.abs(plan.mesh - cv2.perspectiveTransform(nodes, plan.correction)).max() for plan in plans) / PX


@pytest.mark.parametrize("readout", ["down", "across", "down a portrait"])
def test_jello_goes_whichever_way_the_sensor_is_read(readout):
    later = X / WIDTH if readout == "across" else Y / HEIGHT
    path = shake(COUNT, 1.0)
    clip = bent(path[t] + 2.5 * np.sin(2 * np.pi * 1.4 * (t + later)[..., None] + [0, 1]) for t in range(COUNT))
    sizes = (90, 24) if readout == "across" else (20, 120)
    patches = [(top, left, *sizes) for top, left in ((14, 20), (45, 100), (75, 180))]

    def stabilized(**options):
        turn = (lambda p: p.T.copy()) if "portrait" in readout else (lambda p: p)
        return [turn(p) for p in run([turn(p) for p in clip], **options)[0]]

    assert worst_jitter(stabilized(), patches) < worst_jitter(stabilized(weights="none"), patches) / 5


def test_a_global_shutter_is_not_bent():
    pictures, _ = run(filmed(SCENE, shake(COUNT)))
    places = [located(pictures, SCENE, top=top, height=20) for top in (15, 80, 145)]
    assert np.abs(places[0] + places[2] - 2 * places[1]).max() < 0.15


def test_parallax_of_a_near_hill_is_steadied():
    nearness = np.exp(-((X - 230) ** 2 + (Y - 110) ** 2) / 60**2)[..., None]
    steps = np.random.default_rng(3).normal(0, 0.4, (COUNT, 2))
    clip = bent(turn + step * nearness for turn, step in zip(shake(COUNT), steps, strict=True))
    patches = [(90, 205, 40, 50), (20, 20, 40, 60)]
    assert worst_jitter(run(clip)[0], patches) < worst_jitter(run(clip, weights="none")[0], patches) / 2


@pytest.mark.parametrize("part", [np.s_[100:], np.s_[:]], ids=["bus", "post"])
def test_a_subject_that_fills_rows_or_columns_is_not_jello(part):
    path, length = shake(60, 1.0), 330 if part.start else 100
    clip = filmed(SCENE, path)
    for t, picture in enumerate(clip[10:]):
        subject = filmed(still(9, 1100), [path[t + 10] + [640 - 12 * t, 0]])[0]
        columns = np.s_[max(12 * t - length, 0) : 12 * t]
        picture[part, columns] = subject[part, columns]
    assert most_bend_px(clip) < 6


def test_a_subject_that_sways_alone_in_its_rows_is_not_bent_behind_a_global_shutter():
    path = shake(60, 2.0)
    clip = filmed(SCENE, path)
    for t, picture in enumerate(clip):
        picture[110:] = filmed(still(9), [path[t] + [6 * np.sin(t / 3), 0]])[0][110:]
    assert most_bend_px(clip) < 2.1
