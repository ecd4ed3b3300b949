"""An editor's controls: a fixed zoom, a level horizon, a subject to follow and parts to ignore."""

import cv2
import numpy as np
import pytest

import stabilize
from tests.clips import make_clip, probe
from tests.methods.filming import HEIGHT, MARGIN_PX, WIDTH, filmed, jitter, located, shake, still
from tests.path.cameras import beyond_px, jitters, planned, zooms

SCENE = still()
SUBJECT = np.clip((still(5).astype(int) - 128) * 2 + 128, 0, 255).astype(np.uint8)
BOX = (130, 60, 60, 50)


def steadied(pictures, **settings):
    return list(stabilize.stabilize_arrays(pictures, **settings))


def rocking(count, degrees):
    """Return the steps of a camera that pans, shakes, and rolls slowly to either side."""
    t, steps = np.arange(count + 1), np.zeros((count, 3))
    steps[:, :2] = np.diff(shake(count + 1), axis=0) + np.array([2, 0])
    steps[:, 2] = np.diff(np.radians(degrees) * 320 * np.sin(t / 20))
    return steps


def rolls(plans, corrected=True):
    """Return the angle at which each frame looks at the scene, in degrees."""
    angle = np.vectorize(lambda matrix: np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0])), signature="(3,3)->()")
    return angle([plan.motion.transform for plan in plans]).cumsum() + corrected * angle([p.correction for p in plans])


def with_subject(pictures, places, box=BOX, texture=SUBJECT):
    """Paste a bold patch that lies `places` away from the box."""
    mask, (x, y, width, height) = np.zeros_like(texture), box
    mask[MARGIN_PX + y :, MARGIN_PX + x :][:height, :width] = 255
    layers = zip(pictures, filmed(texture, -places), filmed(mask, -places), strict=True)
    return [np.uint8(back + (front - back.astype(float)) * (share / 255) + 0.5) for back, front, share in layers]


def subject_at(pictures):
    """Return where the middle of the subject lies in each picture, whatever the zoom."""
    (x, y, width, height), found = BOX, []
    patch = SUBJECT[MARGIN_PX + y + 8 :, MARGIN_PX + x + 8 :][: height - 16, : width - 16]
    for picture in pictures:
        tries = [cv2.resize(patch, None, fx=zoom, fy=zoom) for zoom in (1, 1.1, 1.2, 1.35)]
        matches = [cv2.minMaxLoc(cv2.matchTemplate(picture, one, cv2.TM_CCOEFF_NORMED)) for one in tries]
        best = np.argmax([match[1] for match in matches])
        start = np.float32(np.c_[np.eye(2) * len(tries[best]) / len(patch), matches[best][3]])
        found.append(cv2.findTransformECC(patch, picture, start)[1] @ [width / 2 - 8, height / 2 - 8, 1])
    return np.array(found)


def walking(count):
    t = np.arange(count)[:, None]
    return t * [0.3, 0] + 3 * np.sin(t * [0.5, 0.9])


@pytest.mark.parametrize("path", ["smooth", "cinema", "lock"])
@pytest.mark.parametrize("zoom", [1.15, 2.5])
def test_a_fixed_zoom_is_one_framing_with_a_steady_path_inside_it(path, zoom):
    plans = planned(rocking(200, 1), zoom=zoom, borders="crop", path=path)
    assert zooms(plans) == pytest.approx(zoom, rel=0.006 * zoom)
    assert beyond_px(plans).max() < zoom
    assert jitters(plans).mean() < jitters(plans, False).mean() / 50


def test_a_fixed_zoom_spends_its_room_on_the_sway():
    steps = np.outer(np.diff(25 * np.sin(np.arange(301) / 25)), [1, 0]) + np.diff(shake(301, 1), axis=0)
    assert jitters(planned(steps, zoom=1.15)).mean() < jitters(planned(steps)).mean() / 5


def test_a_fixed_zoom_holds_where_there_is_nothing_to_correct():
    picture = filmed(SCENE, np.zeros((1, 2)))[0]
    expected = cv2.warpAffine(
        picture, np.array([[2, 0, -159.5], [0, 2, -89.5]]), (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC
    )
    for count in (1, 5):
        assert np.abs(np.array(steadied([picture] * count, zoom=2), int) - expected).mean() < 1.5


@pytest.mark.parametrize("settings", [{}, {"borders": "crop"}, {"path": "cinema"}, {"zoom": 1.4}], ids=str)
@pytest.mark.parametrize("level", [0, 3])
def test_level_holds_the_roll_while_a_pan_stays_smooth(level, settings):
    plans = planned(rocking(250, 5), level=level, **settings)
    assert rolls(plans) == pytest.approx(np.median(rolls(plans, False)) - level, abs=0.25)
    assert jitters(plans).max() < 0.2
    assert np.ptp(zooms(plans)) < 0.02
    assert np.ptp(rolls(planned(rocking(250, 5)))) > 5


def test_level_holds_a_steep_bank_at_one_size():
    plans = planned(rocking(250, 35), level=0, borders="crop")
    assert np.ptp(rolls(plans)) < 2
    assert np.ptp(zooms(plans)) < 0.1
    assert beyond_px(plans).max() < 1


def test_level_holds_across_windows(monkeypatch):
    monkeypatch.setattr("stabilize.path.planner.LOOK_AHEAD_FRAMES", (60, 130))
    assert np.ptp(rolls(planned(rocking(450, 4), level=0))) < 0.8


@pytest.mark.parametrize("mirrored", [False, True])
def test_level_turns_the_picture_clockwise_as_it_is_shown(tmp_path, mirrored):
    pictures = [np.dstack([picture] * 3) for picture in filmed(SCENE, shake(4, 0.3))]
    clip = make_clip(
        tmp_path / "in.mp4", pictures, setup=lambda stream: stream.set_display_rotation(90, hflip=mirrored)
    )
    before, after = (
        next(stabilize.video.read_rgb(path))[..., 1] for path in (clip, stabilize.run(clip, level=4).output)
    )
    points = cv2.goodFeaturesToTrack(before, 200, 0.01, 5)
    warp, _ = cv2.estimateAffinePartial2D(points, cv2.calcOpticalFlowPyrLK(before, after, points, None)[0])
    assert np.degrees(np.arctan2(warp[1, 0], warp[0, 0])) == pytest.approx(4, abs=0.3)


def test_follow_steadies_the_subject_and_a_lock_holds_it_still():
    camera, places = shake(60, 2), walking(60)
    clip = with_subject(filmed(SCENE, camera), places - camera + camera[0])
    assert jitter(subject_at(steadied(clip))) > 1
    assert jitter(subject_at(steadied(clip, follow=BOX))) < 0.2
    assert np.ptp(subject_at(steadied(clip, follow="40.6%,33.3%,18.8%,27.8%", path="lock")), axis=0).max() < 0.7


def test_a_subject_is_followed_behind_something_and_out_again():
    camera, places = shake(70, 1), walking(70)
    clip = with_subject(filmed(SCENE, camera), places - camera + camera[0])
    for number, picture in enumerate(clip[20:45]):
        picture[:, max(14 * number - 80, 0) : 14 * number + 20] = still(9)[
            :HEIGHT, : min(14 * number + 20, WIDTH) - max(14 * number - 80, 0)
        ]
    steady = steadied(clip, follow=BOX, path="lock")
    assert np.ptp(subject_at(steady[:24] + steady[48:]), axis=0).max() < 2


def test_a_subject_whose_look_keeps_changing_is_known_by_its_colours():
    places, clip = np.outer(np.arange(40), [2, 0]), []
    for number, back in enumerate(filmed(SCENE, np.zeros((40, 2)))):
        clip.append(picture := np.dstack([back] * 3))
        turned = still(number // 4 + 1)[:50, :60, None] * [1, 0.2, 0.2]
        picture[60:110, 130 + 2 * number :][:, :60] = turned
    found = np.array([motion.subject[:2] for motion in stabilize.measure_arrays(clip, follow=BOX).motions()])
    assert np.abs(found * WIDTH / 2 - [0, -5] - places).max() < 20  # a third of its width


def test_a_lost_subject_hands_over_to_the_scene_and_is_reported(tmp_path):
    camera, back = shake(130, 1), filmed(SCENE, shake(130, 1))
    pictures = with_subject(back[:25], walking(25) - camera[:25] + camera[0]) + back[25:]
    clip = make_clip(tmp_path / "in.mkv", [np.dstack([picture] * 3) for picture in pictures])
    result = stabilize.run(clip, follow=BOX, max_zoom=1)
    assert result.trouble == (stabilize.Trouble(1.0, 5.2, "lost subject"),)
    found = located([picture[..., 1] for picture in probe(result.output).rgb[26:]], SCENE)
    assert np.abs(np.diff(found, 2, axis=0)).max() < 0.3


@pytest.mark.parametrize("form", ["boxes", "array", "file"])
def test_what_is_ignored_does_not_steer_the_picture(tmp_path, form):
    camera = shake(30, 2)
    clip = with_subject(filmed(SCENE, camera), shake(60, 2)[30:], (80, -20, 260, 220))
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[:, 72:] = 255
    cv2.imwrite(tmp_path / "mask.png", mask)
    ignore = {"boxes": ["72,0,248,50%", (72, 90, 248, 90)], "array": mask, "file": str(tmp_path / "mask.png")}[form]
    heeding, ignoring = (
        jitter(located(steadied(clip, ignore=given, borders="black"), SCENE, left=15, width=40))
        for given in (None, ignore)
    )
    assert ignoring < jitter(camera) / 15 < heeding / 2


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (270, True)])
def test_boxes_are_in_the_picture_as_it_is_shown(tmp_path, degrees, mirrored):
    camera, box = shake(20, 1), (40, 30, 60, 50)
    pictures = with_subject(filmed(SCENE, camera), walking(20), box)
    for picture in pictures:
        picture[:20] = picture[-20:] = 0  # letterbox bars
    turn = lambda stream: stream.set_display_rotation(degrees, hflip=mirrored)  # noqa: E731
    clip = make_clip(tmp_path / "in.mp4", [np.dstack([picture] * 3) for picture in pictures], setup=turn)
    marked = np.zeros((HEIGHT, WIDTH), np.uint8)
    marked[30:80, 40:100] = 1
    shown = cv2.boundingRect(np.ascontiguousarray(stabilize.video.open_clip(clip).signal.upright(marked)))
    result = stabilize.run(clip, follow=shown, path="lock", borders="black")
    stored = np.array([frame.planes[0] for frame in stabilize.video.open_clip(result.output).frames()], float)
    assert stored[:, 42:68, 55:85].std(axis=0).mean() < 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--follow", "1,2,3"], "is no box"),
        (["--follow", "10,10,0,20"], "is no box"),
        (["--follow", "50,10,20,20"], "outside the picture of 64x48"),
        (["--follow", "10,10,3,3"], "needs 8 pixels"),
        (["--ignore", "0,0,100%,50%", "--ignore", "0,50%,100%,50%"], "nothing to measure"),
        (["--ignore", "missing.png"], "cannot read the mask missing.png"),
        (["--ignore", "in.mp4"], "no picture"),
        (["--ignore", "tall.png"], "the shape of the picture"),
        (["--size", "big"], "give 1280x720 or 720p"),
        (["--size", "99999x720"], "sides from 16"),
    ],
)
def test_a_bad_box_mask_or_size_gets_one_line_before_any_work(tmp_path, cli, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("stabilize.methods.stabilized")
    cv2.imwrite("tall.png", np.zeros((64, 48), np.uint8))
    ended = cli("run", make_clip(tmp_path / "in.mp4"), *options)
    assert ended.status
    assert words in ended.err
    assert ended.err.count("\n") == 1
