"""`stabilize.align_images`: two plain pictures, with a start for large motions and a verdict."""

from functools import partial
from typing import Any, get_args

import cv2
import numpy as np

from stabilize.alignment.keypoints import planar_start
from stabilize.alignment.result import Alignment
from stabilize.alignment.settings import Method, Start, check_choice
from stabilize.alignment.verdict import OVERLAP, Check, Verdict, verdict_of
from stabilize.alignment.views import Image, check_same_size, named_array, to_grey, working_shape
from stabilize.core.contrast import normalised
from stabilize.core.homography import Matrix
from stabilize.motion import planar
from stabilize.motion.planar import Algorithm
from stabilize.motion.warp_models import Model

ALGORITHMS: dict[str, Algorithm] = {"lucas-kanade": "lk", "inverse-compositional": "ic", "robust": "robust"}
JUDGING_SIZE_PX = 480
NUDGE_PX = 3
PLAINLY_RIGHT = 0.9  # a confidence from rest that needs no search

FIT = Check(0.45, 0.06, "the pictures do not match")
SHARPNESS = Check(0.1, 0.03, "the pictures do not pin the motion down")


def align_images(
    first: Any, second: Any, *, warp: Model = "homography", method: Method = "robust", start: Start = "search"
) -> Alignment:
    """Find the 3x3 matrix that takes pixels of `first` to `second`: paths, or arrays (height, width[, 3])."""
    check_choice("warp", warp, get_args(Model))
    check_choice("method", method, ALGORITHMS)
    check_choice("start", start, get_args(Start))
    template, image = pair_of_pictures(first, second)
    solve = partial(planar.align_images, template, image, model=warp, algorithm=ALGORITHMS[method])
    height, width = working_shape(template.shape, JUDGING_SIZE_PX)
    small = [cv2.resize(each, (width, height), interpolation=cv2.INTER_AREA) for each in (template, image)]
    enlarge = planar.to_pixels(template.shape, (1, 1)) @ np.linalg.inv(planar.to_pixels((height, width), (1, 1)))

    def attempt(guess: Matrix | None) -> tuple[Verdict, Matrix]:
        matrix = solve(start=None if guess is None else enlarge @ guess @ np.linalg.inv(enlarge))[0]
        return _judge(small[0], small[1], np.linalg.inv(enlarge) @ matrix @ enlarge), matrix

    verdict, matrix = attempt(None)
    if (
        start == "search"
        and verdict.confidence < PLAINLY_RIGHT
        and (guess := planar_start(small[0], small[1], warp)) is not None
    ):
        verdict, matrix = max((verdict, matrix), attempt(guess), key=lambda tried: tried[0].confidence)
    return Alignment(matrix, lambda: verdict)


def pair_of_pictures(first: Any, second: Any) -> tuple[Image, Image]:
    """Read and check two pictures, and return their brightness."""
    named = named_array(first, "the first picture", upright=True), named_array(second, "the second", upright=True)
    template, image = (to_grey(*each) for each in named)
    check_same_size(template.shape, image.shape, named[0][1], named[1][1])
    return template, image


def pulled_back(image: Image, matrix: Matrix) -> Image:
    """Return the second picture at the first's pixels, NaN where it does not reach."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(
        cv2.warpPerspective(image, matrix, image.shape[::-1], flags=flags, borderValue=np.nan), np.float32
    )


def _judge(template: Image, image: Image, matrix: Matrix) -> Verdict:
    """Fine detail must match, and match clearly worse a few pixels away in every direction."""
    ours, theirs = normalised(template), pulled_back(normalised(image), matrix)
    seen = np.isfinite(theirs)
    ours, theirs = ours * seen, np.nan_to_num(theirs)
    energy = np.sqrt(np.square(ours).sum() * np.square(theirs).sum()) + 0.002 * seen.size
    shifts = NUDGE_PX * np.array([(0, 0), (0, 1), (1, 0), (1, 1), (1, -1)])
    fit, *nudged = (float((ours * np.roll(theirs, shift, (0, 1))).sum() / energy) for shift in shifts)
    return verdict_of({OVERLAP: float(seen.mean()), FIT: fit, SHARPNESS: 1 - max(nudged) / max(fit, 1e-6)})
