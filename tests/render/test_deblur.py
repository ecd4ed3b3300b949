"""Taking out the blur of shake, and leaving all other softness as it is."""

import shutil
from dataclasses import dataclass, replace

import cv2
import numpy as np
import pytest
import torch

from stabilize.core.frames import Frame, Layout
from stabilize.core.progress import silent
from stabilize.methods import analysed, guided, stabilized
from stabilize.networks import deblurrer_cells, frozen_deblurrer, store
from stabilize.options import Options
from stabilize.render.deblur.restore import restored
from stabilize.render.deblur.stream import deblurred
from tests.methods.filming import FPS, HEIGHT, WIDTH, Pictures, filmed, run, shake, still

COUNT, SOFT = 13, 6
SCENE = cv2.addWeighted(
    still(), 1, np.uint8(cv2.resize(np.random.default_rng(3).random((150, 220)), (440, 300)) * 80), 1, -40
)
PATH = shake(COUNT)
INSIDE = np.s_[16:-16, 16:-16]


def streaked(picture, length_px=7):
    return cv2.blur(picture, (length_px, 1))


def pulse(pictures, at=(SOFT,)):
    return [streaked(picture) if n in at else picture for n, picture in enumerate(pictures)]


def clip_of(pictures):
    return Pictures(pictures, [n / FPS for n in range(len(pictures))])


def motions_of(pictures):
    return list(guided.measure(clip_of(pictures), Options(), anchored=False))


def sharpened(pictures, motions=None):
    """Return the pictures after deblurring alone."""
    clip, mixer = clip_of(pictures), frozen_deblurrer.load_deblurrer()
    frames = deblurred(clip.frames(), motions or motions_of(pictures), clip.layout, FPS, mixer)
    return [frame.planes[0] for frame in frames]


def changed(pictures, motions=None):
    return [n for n, (a, b) in enumerate(zip(pictures, sharpened(pictures, motions), strict=True)) if a is not b]


def rms(first, second):
    return float(np.sqrt(np.mean((first.astype(float) - second) ** 2)))


def detail(picture):
    return cv2.Laplacian(picture, cv2.CV_32F)[INSIDE].std()


def test_a_blurred_frame_regains_its_detail_and_no_other_is_touched():
    truths = filmed(SCENE, PATH)
    pictures = pulse(truths)
    found, truth = sharpened(pictures)[SOFT][INSIDE], truths[SOFT][INSIDE]
    assert changed(pictures) == [SOFT]
    assert rms(found, truth) < rms(pictures[SOFT][INSIDE], truth) / 2
    assert detail(found) < 1.02 * detail(truth)


@pytest.mark.parametrize(
    ("options", "is_on"),
    [({}, True), ({"deblur": False}, False), ({"borders": "crop"}, False), ({"weights": "none"}, False)],
)
def test_it_is_on_unless_an_option_rules_it_out(options, is_on):
    pictures, _ = run(pulse(filmed(SCENE, PATH)), **options)
    assert (detail(pictures[SOFT]) > 0.8 * detail(pictures[SOFT - 1])) == is_on


def test_an_analysis_gives_the_same_frames(tmp_path):
    clip, options = clip_of(pulse(filmed(SCENE, PATH))), Options()
    analysis = analysed(clip, options, silent, tmp_path / "analysis")
    for direct, later in zip(
        stabilized(clip, options, silent), stabilized(clip, options, silent, None, analysis), strict=True
    ):
        assert np.array_equal(direct.planes[0], later.planes[0])


def test_weights_may_hold_a_deblurrer_alone(tmp_path):
    header, arrays = store.read(store.locate(None, "deblurrer"))
    store.write(tmp_path / "deblurrer.safetensors", header, {**arrays, "head.bias": arrays["head.bias"] - 100})
    pictures, _ = run(pulse(filmed(SCENE, PATH)), weights=str(tmp_path))
    assert detail(pictures[SOFT]) < 0.8 * detail(pictures[SOFT - 1])
    (tmp_path / "deblurrer.safetensors").unlink()
    shutil.copy(store.locate(None, "stabilizer"), tmp_path)
    assert store.locate_each(str(tmp_path), guided.MODELS)["deblurrer"] == store.locate(None, "deblurrer")


def test_the_blur_of_a_pan_stays():
    speeds = np.repeat([0, 5, 0], [5, 15, 5])
    pictures = filmed(SCENE, np.outer(speeds.cumsum() - 40, (1, 0)) + shake(len(speeds), 0.5))
    assert changed(pulse(pictures, np.flatnonzero(speeds))) == []


def test_a_pull_of_focus_stays_even_in_a_shaking_hand():
    pictures = filmed(SCENE, PATH)
    assert changed([cv2.GaussianBlur(picture, (0, 0), 0.3 + 0.25 * n) for n, picture in enumerate(pictures)]) == []


def test_softness_too_slight_to_see_stays():
    pictures = filmed(SCENE, PATH.round())
    pictures[SOFT] = cv2.addWeighted(pictures[SOFT], 0.94, streaked(pictures[SOFT]), 0.06, 0)
    assert changed(pictures) == []


def test_softness_on_a_tripod_stays():
    assert changed(pulse(filmed(SCENE, 0 * PATH))) == []


def test_the_blur_of_a_subject_stays():
    pictures = filmed(SCENE, PATH)
    pictures[SOFT][50:130, 100:220] = streaked(pictures[SOFT], 15)[50:130, 100:220]
    assert changed(pictures) == []


def test_a_dip_in_the_light_is_no_blur():
    pictures = filmed(SCENE, PATH)
    pictures[SOFT] = cv2.convertScaleAbs(pictures[SOFT], alpha=0.75)
    assert changed(pictures) == []


def test_nothing_comes_across_a_cut():
    pictures = pulse(filmed(SCENE, PATH), range(SOFT, SOFT + 2))
    motions = motions_of(pictures)
    assert changed(pictures, motions) == [SOFT, SOFT + 1]
    motions[SOFT + 1] = replace(motions[SOFT + 1], kind="first")
    assert changed(pictures, motions) == []


def test_a_repeat_is_restored_with_its_twin():
    pictures = pulse(filmed(SCENE, PATH))
    pictures.insert(SOFT, pictures[SOFT])
    found = sharpened(pictures)
    assert np.array_equal(found[SOFT], found[SOFT + 1]) and detail(found[SOFT]) > 1.2 * detail(pictures[SOFT])


@pytest.mark.parametrize("radius_px", [3, 14])
def test_a_subject_leaves_no_ghost(radius_px):
    places = [(40 + 20 * n, 60 + 5 * n) for n in range(COUNT)]
    truths = [
        filmed(cv2.circle(SCENE.copy(), np.add(at, 60).tolist(), radius_px, 255, -1), [to])[0]
        for at, to in zip(places, PATH, strict=True)
    ]
    pictures = pulse(truths)
    found = sharpened(pictures)[SOFT]
    for x, y in np.rint(places - PATH[SOFT]).astype(int):
        spot = np.s_[y - radius_px : y + radius_px + 1, x - radius_px : x + radius_px + 1]
        assert rms(found[spot], truths[SOFT][spot]) < rms(pictures[SOFT][spot], truths[SOFT][spot]) + 2


def test_grain_and_exposure_stay_the_frames_own():
    scene, random = SCENE.copy(), np.random.default_rng(0)
    scene[:150] = 120
    pictures = [np.uint8(np.clip(one + random.normal(0.5, 3, one.shape), 0, 255)) for one in pulse(filmed(scene, PATH))]
    pictures[SOFT] = cv2.add(pictures[SOFT], 8)
    before, after = pictures[SOFT], sharpened(pictures)[SOFT]
    assert after is not before and after.mean() == pytest.approx(before.mean(), abs=0.3)
    assert after[10:70, 10:-10].std() == pytest.approx(before[10:70, 10:-10].std(), rel=0.12)


@dataclass
class Format:
    layout: Layout

    def frame(self, picture):
        """Return a picture in every plane, at the layout's size and depth."""
        sizes = ((-(-self.layout.width // x), -(-self.layout.height // y)) for x, y in self.layout.steps)
        deep = np.float32(picture) * self.layout.peak / 255
        kind = np.uint8 if self.layout.depth == 8 else np.uint16
        return Frame(tuple(np.rint(cv2.resize(deep, size)).astype(kind) for size in sizes), 0)


@pytest.mark.parametrize(
    "layout",
    [
        Layout(WIDTH + 1, HEIGHT + 1),
        Layout(3 * WIDTH + 1, 3 * HEIGHT + 1, depth=10, chroma_step=(2, 1)),
        Layout(WIDTH, HEIGHT, "rgb", depth=16, alpha=True),
        Layout(3 * WIDTH, 3 * HEIGHT, "rgb"),
    ],
)
def test_every_plane_is_restored_at_its_own_size_and_depth(layout):
    truth, donor = filmed(SCENE, np.array([[0, 0], [3, -2]]))
    soft, truth, donor = map(Format(layout).frame, (streaked(truth), truth, donor))
    prior = np.full((2, 2, 2), (-3 / WIDTH, 2 / HEIGHT), np.float32)
    found = restored(soft, [(donor, prior)], layout, frozen_deblurrer.load_deblurrer())
    for plane, before, wanted in list(zip(found.planes, soft.planes, truth.planes, strict=True))[:3]:
        assert plane.dtype == before.dtype and plane.max() <= layout.peak
        assert rms(plane[INSIDE], wanted[INSIDE]) < 0.6 * rms(before[INSIDE], wanted[INSIDE])
    assert not layout.alpha or found.planes[3] is soft.planes[3]


def test_the_grain_of_a_large_frame_stays():
    layout, scene, random = Layout(6 * WIDTH, 6 * HEIGHT, "gray"), SCENE.copy(), np.random.default_rng(0)
    scene[:150] = 120 + (scene[:150].astype(int) - 128) // 24  # too faint to hide grain
    moves = np.array([[0, 0], [3, -2], [-2, 1]])
    planes = (Format(layout).frame(one).planes[0] for one in pulse(filmed(scene, moves), (0,)))
    soft, *donors = (Frame((np.uint8(np.clip(one + random.normal(0.5, 3, one.shape), 0, 255)),), 0) for one in planes)
    priors = [np.full((2, 2, 2), -move / (WIDTH, HEIGHT), np.float32) for move in moves[1:]]
    found = restored(soft, list(zip(donors, priors, strict=True)), layout, frozen_deblurrer.load_deblurrer())
    assert found is not soft
    assert detail(found.planes[0][:400]) == pytest.approx(detail(soft.planes[0][:400]), rel=0.1)


def test_the_frozen_graph_agrees_with_the_weights():
    size = (deblurrer_cells.DONORS, deblurrer_cells.EVIDENCE, 9, 14)
    evidence = 10 ** np.random.default_rng(0).uniform(-6, -3, size).astype(np.float32)
    evidence[:, -1] = 1
    with torch.no_grad():
        expected = frozen_deblurrer.load_module()(torch.from_numpy(evidence)).numpy()
    shares = frozen_deblurrer.load_deblurrer()(evidence)
    assert np.abs(shares - expected).max() < 1e-4
