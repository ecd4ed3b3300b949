"""A simulated camera, which films a scene with shake, a long exposure, clipped highlights, noise and compression.

Only its own shake is to be undone. So the truth keeps a subject's blur, a change of focus, and the frame's own grain.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from stabilize.core.pyramid import Image
from stabilize.networks.deblurrer_cells import DONORS

SIDE_PX, WORLD_PX = 160, 208  # of a frame, and of the scene around it
TAKES = 2  # consecutive blurred frames, seen from one place as they are once the clip is steady
MOST_FRAMES_AWAY = 5
BLUR_PX = (2.0, 18.0)  # the length of a blurred frame's streaks
MOST_MOMENTS = 14  # that an exposure is summed from
MOST_SHIFT_PX, MOST_TURN = 10.0, 0.02
NOISE = (0.001, 0.015)  # of the range, RMS
MASKING = 2.0  # texture that is this many times the grain hides it, and there the truth has none
JPEG_QUALITY = (50, 98)
GAMMA = 2.2
HIGHLIGHT, HIGHLIGHT_GAIN = 0.9, 30.0  # what is brighter than the first was clipped, and is raised by the second
MOST_SUBJECTS = 4
SUBJECT_RADIUS_PX = (3.0, 90.0)
SUBJECT_SPEED_PX = (0.2, 10.0)  # a frame
MOST_KNOTS = 24  # across the world, of a subject's outline
MOST_DEFOCUS_PX = 2.0
CHANCE = {"parallax": 0.5, "focus": 0.1, "linear light": 0.6, "compression": 0.5, "sharp": 0.05, "stamp": 0.1}

_PIXELS = np.dstack(np.meshgrid(np.arange(WORLD_PX), np.arange(WORLD_PX))).astype(np.float32)


class Burst(NamedTuple):
    """Blurred frames with their truths, and their donors."""

    frames: list[Image]
    truths: list[Image]
    donors: list[Image]
    priors: list[Image]  # for each donor, the camera's motion as measuring would find it: an `align.Shift`


def moments(random: Generator) -> list[int]:
    """Return the numbers of a burst's frames: first the blurred ones, then the donors."""
    others = np.array([n for n in range(-MOST_FRAMES_AWAY, MOST_FRAMES_AWAY + 1) if n not in range(TAKES)])
    odds = 1 / np.abs(others - 0.5)
    return [*range(TAKES), *random.choice(others, DONORS, replace=False, p=odds / odds.sum()).tolist()]


def enlivened(photo: Image, skins: Sequence[Image], times: Sequence[int], random: Generator) -> list[Image]:
    """Return a photo at several times, with parallax, and with subjects that are cut from other photos."""
    drift = _field(random, _spread(random, 0.03, 0.7), MOST_KNOTS // 4) * (random.random() < CHANCE["parallax"])
    worlds = [_bent(photo, drift * time) for time in times]
    for skin in skins[: int(random.integers(MOST_SUBJECTS + 1))]:
        outline = np.zeros_like(skin)
        radius = _spread(random, *SUBJECT_RADIUS_PX)
        axes = (2 * radius, 2 * radius * _spread(random, 0.15, 1.0) + 1)
        cv2.ellipse(outline, (random.uniform(40, WORLD_PX - 40, 2).tolist(), axes, random.uniform(0, 180)), 1.0, -1)
        outline *= _field(random, 1.0, MOST_KNOTS)[..., 0] < random.uniform(-0.5, 2)  # gaps, as between limbs
        outline = cv2.GaussianBlur(outline, (0, 0), 0.6)
        layer, speed = np.dstack([skin * outline, outline]), _spread(random, *SUBJECT_SPEED_PX)
        velocity, change = speed * random.normal(0, [[0.7], [0.25]], (2, 2))
        flexing, exposure = _field(random, speed * random.uniform(0, 0.5), MOST_KNOTS // 2), random.random()
        for world, time in zip(worlds, times, strict=True):
            moved = _bent(layer, np.float32(velocity * time + change * time**2 / 2) + flexing * time)
            moved = cv2.filter2D(moved, -1, _streak(exposure * (velocity + change * time)))
            world += moved[..., 0] - world * moved[..., 1]
    return worlds


def filmed(worlds: Sequence[Image], times: Sequence[int], random: Generator) -> Burst:
    """Film a scene, given at the times of `moments`."""
    chosen = {name: random.random() < chance for name, chance in CHANCE.items()}
    length = _spread(random, *BLUR_PX)
    noise, coarseness = _spread(random, *NOISE), random.uniform(0.2, 0.9)
    quality, flicker = int(random.integers(*JPEG_QUALITY)), _spread(random, 0.001, 0.02)
    gamma, softness = GAMMA if chosen["linear light"] else 1.0, random.uniform(0, 1) ** 4
    pull = random.normal(0, 0.3) * chosen["focus"]
    heading, contrast = random.uniform(0, np.pi), _spread(random, 0.5, 2.0)
    stamp = _stamp(random) * chosen["stamp"]
    burst = Burst([], [], [], [])
    for index, (world, time) in enumerate(zip(worlds, times, strict=True)):
        is_donor = index >= TAKES
        defocus = min(abs(softness + chosen["focus"] + pull * time), MOST_DEFOCUS_PX)
        light = cv2.GaussianBlur(world, (0, 0), defocus + 0.01).clip(0) * np.float32(1 + flicker * random.normal())
        light = light**gamma + (gamma > 1) * HIGHLIGHT_GAIN * np.maximum(light - HIGHLIGHT, 0)
        pose = is_donor * np.array([*random.uniform(-MOST_SHIFT_PX, MOST_SHIFT_PX, 2), random.normal(0, MOST_TURN)])
        share = (
            random.uniform(0, 0.3 + 0.2 * (index - 1)) if is_donor else random.uniform(0.7, 1) * (not chosen["sharp"])
        )
        streak = _path(length * share, heading + random.normal(0, 0.8), random)
        exposed = np.mean([_seen(light, pose + step) for step in streak], axis=0).clip(0, 1) ** (1 / gamma)
        grain = cv2.GaussianBlur(random.standard_normal(exposed.shape, np.float32), (0, 0), coarseness)
        grain *= noise / grain.std()
        frame = cv2.convertScaleAbs(np.maximum(exposed + grain, stamp), alpha=255)
        if chosen["compression"]:
            frame = cv2.imdecode(
                cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE
            )
        if not index:
            level = float(frame.mean()) / 255
            contrast = min(contrast, 0.25 / (float(frame.std()) / 255 + 1e-3))
        picture = np.asarray((frame / 255 - level) * contrast + 0.5, np.float32)
        if is_donor:
            burst.donors.append(picture)
            burst.priors.append(_prior(pose, random))
        else:
            burst.frames.append(picture)
            truth = _seen(light, pose).clip(0, 1) ** (1 / gamma)
            texture = cv2.blur(np.square(truth - cv2.blur(truth, (5, 5))), (7, 7))
            truth = np.maximum(truth + grain / (1 + texture / (MASKING * noise) ** 2), stamp)
            burst.truths.append((truth - level) * contrast + 0.5)
    return burst


def _stamp(random: Generator) -> Image:
    """Return digits that are burnt into every frame, on black."""
    stamp, corner = np.zeros((SIDE_PX, SIDE_PX), np.uint8), random.integers(SIDE_PX // 8, SIDE_PX // 2, 2).tolist()
    cv2.putText(stamp, str(random.integers(10**8)), corner, cv2.FONT_HERSHEY_SIMPLEX, random.uniform(0.3, 1), 255)
    return np.asarray(stamp / 255, np.float32)


def _spread(random: Generator, low: float, high: float) -> float:
    """Return a number whose logarithm is evenly spread."""
    return float(low * (high / low) ** random.random())


def _field(random: Generator, size_px: float, most_knots: int) -> Image:
    """Return a smooth displacement of the world."""
    knots = random.normal(0, size_px, (random.integers(2, most_knots),) * 2 + (2,)).astype(np.float32)
    return cv2.resize(knots, (WORLD_PX, WORLD_PX), interpolation=cv2.INTER_CUBIC)


def _bent(picture: Image, shift_px: Image) -> Image:
    return cv2.remap(picture, _PIXELS - shift_px, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _streak(move_px: NDArray[np.float64]) -> Image:
    """Return the filter that blurs along a move."""
    reach = int(min(np.abs(move_px).max(), 2 * SUBJECT_SPEED_PX[1]) / 2) + 1
    points = np.linspace(-0.5, 0.5, 8 * reach)[:, None] * move_px[::-1]
    taps = np.histogramdd(points, 2 * reach + 1, [(-reach - 0.5, reach + 0.5)] * 2)[0]
    return np.asarray(taps / taps.sum(), np.float32)


def _path(length_px: float, heading: float, random: Generator) -> NDArray[np.float64]:
    """Return the poses (x, y, turn) within an exposure: a curve, whose length differs over the picture."""
    count = min(int(length_px) + 2, MOST_MOMENTS)
    along = (np.arange(count)[:, None] + 0.5) / count - 0.5
    speed = np.array([np.cos(heading), np.sin(heading), random.normal(0, 1 / SIDE_PX)])
    poses = length_px * (along * speed + along**2 * random.normal(0, 0.5, 3) * (1, 1, 0))
    return np.asarray(poses - poses.mean(0))


def _view(pose: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the affine warp from a frame's pixels to the world's."""
    view = cv2.getRotationMatrix2D(((SIDE_PX - 1) / 2,) * 2, np.degrees(pose[2]), 1)
    view[:, 2] += pose[:2] + (WORLD_PX - SIDE_PX) / 2 + 0.3  # so that the truth is resampled as the donors are
    return np.asarray(view)


def _seen(light: Image, pose: NDArray[np.float64]) -> Image:
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(light, _view(pose), (SIDE_PX, SIDE_PX), flags=flags, borderMode=cv2.BORDER_REFLECT)


def _prior(pose: NDArray[np.float64], random: Generator) -> Image:
    nodes = np.dstack(np.meshgrid(*[np.linspace(0, SIDE_PX - 1, 4)] * 2))
    found = cv2.transform(cv2.transform(nodes, _view(np.zeros(3))), cv2.invertAffineTransform(_view(pose)))
    return np.asarray((found - nodes + random.normal(0, _spread(random, 0.05, 1.5), nodes.shape)) / SIDE_PX, np.float32)
