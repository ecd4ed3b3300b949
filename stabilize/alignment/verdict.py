"""Whether an alignment can be believed, judged from the views alone and alike for every method."""

import math
from typing import NamedTuple

import numpy as np

from stabilize.alignment.rgbd.depth_bias import Bias, without_bias
from stabilize.alignment.rgbd.evidence import both_ways
from stabilize.alignment.rgbd.rigid import from_twist
from stabilize.alignment.rgbd.search import Pair, apart
from stabilize.alignment.rgbd.surface import SurfaceLevel, Transforms
from stabilize.alignment.settings import Settings

CONVERGED = 0.5  # the confidence that it takes
NUDGE = 0.06  # radians, or a share of the scene's distance: about the error at which a result is wrong
OBJECT_NUDGE = 0.12  # turns an object about its own centre by 5 degrees
WEAKEST_DIRECTIONS = 3


class Check(NamedTuple):
    """A test that a figure passes by degrees: half at `middle`, and three quarters at one `width` more."""

    middle: float
    width: float
    doubt: str

    def passed(self, figure: float) -> float:
        """Return how well the figure passes, from 0 to 1."""
        return (1 + math.tanh((figure - self.middle) / self.width * math.atanh(0.5))) / 2


OVERLAP = Check(0.12, 0.02, "the views overlap too little")
FIT = Check(0.28, 0.05, "the views do not match")
SHARPNESS = Check(0.015, 0.01, "the views do not pin the motion down")
LEAD = Check(0.1, 0.04, "another motion fits about as well")


class Verdict(NamedTuple):
    """A confidence from 0 to 1 and, if it is too low, the main reason."""

    confidence: float
    doubt: str | None


def verdict_of(figures: dict[Check, float]) -> Verdict:
    """Combine checks: all must pass. The reason given is the first that fails, or else the weakest."""
    passes = {check.doubt: check.passed(figure) for check, figure in figures.items()}
    confidence = math.prod(passes.values())
    doubt = min(passes, key=lambda name: passes[name] * (passes[name] >= CONVERGED))
    return Verdict(confidence, None if confidence >= CONVERGED else doubt)


def judge(pair: Pair, transform: Transforms, starts: Transforms, bias: Bias) -> Verdict:
    """Judge a transform by its evidence, and by how far that beats its neighbours' and the other starts'."""
    pair = without_bias(pair[0], bias), without_bias(pair[1], bias)
    distance = pair[0].distance
    units = np.array([distance] * 3 + [1] * 3)
    hessian = SurfaceLevel(*pair, Settings()).normal(transform).hessian * units * units[:, None]
    weakest = np.linalg.eigh(hessian).eigenvectors.T[:WEAKEST_DIRECTIONS] * units
    nudge = NUDGE if pair[0].view.mask is None else OBJECT_NUDGE
    neighbours = transform @ from_twist(nudge * np.concatenate([weakest, -weakest]))
    rivals = starts[apart(starts, transform, distance)[:, 0] > 2 * nudge]
    evidence = both_ways(*pair, np.concatenate([transform[None], neighbours, rivals]))
    quality, score, rest = evidence.quality + 1e-6, evidence.score + 1e-6, 1 + len(neighbours)
    return verdict_of(
        {
            OVERLAP: evidence.overlap[0],
            FIT: quality[0],
            SHARPNESS: 1 - quality[1:rest].max() / quality[0],
            LEAD: 1 - score[rest:].max(initial=0) / score[0],
        }
    )
