"""How a clip moves according to the network alone: its flow between frames, and where that flow finds no match."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core import pyramid
from stabilize.core.frames import Clip, small_luma
from stabilize.core.geometry import Geometry
from stabilize.core.pyramid import CELL_PX, WIDE_CELL_PX, Image, halved
from stabilize.core.threads import CORES, ahead, mapped
from stabilize.methods.blind.surface import Field, StiffSurface, Weights, terms
from stabilize.motion.measure import BRIDGED_FRAMES, MOST_REPEATS, REPEAT_LEVELS, REPEAT_SHIFT, Kind, Motion
from stabilize.networks.frozen import PairNetwork

LEVELS = 6  # enough for a fifth of the picture's width a frame
GPU_BATCH = 32  # pairs
FAINT = 0.1  # the mean square contrast, of about 1, at which a cell's say is halved
MATCH = (0.6, 0.9)  # the correlations at which a cell counts as found not at all, and fully
LEAST_FOUND = 0.15  # the share of a picture's texture that must be found in another for both to be of one shot
SURE_FOUND = 0.3
LEAST_TEXTURE = 0.01  # the share of cells with something to see, under which a picture is blank
SPREAD_CELLS = 0.8  # sigma of the average that takes what the sheet leaves to the mesh


@dataclass(frozen=True)
class Step:
    """A frame's motion. Its transform and `curve` make up the sheet; its residual is the curve and all local motion."""

    motion: Motion
    curve: NDArray[np.float32] | None = None


class _Picture:
    def __init__(self, luma: Image, time_s: float) -> None:
        self.luma, self.time_s, self.half = luma, time_s, halved(luma)
        self.details = pyramid.build(self.half, 2, CELL_PX)


@dataclass(frozen=True)
class _Match:
    """Where each cell of a picture lies in an earlier one."""

    picture: _Picture
    flow: Field
    evidence: Weights  # from 0, for a cell that is blank or was not found, to 1
    found: float  # the share of the texture
    same: bool


def steps(clip: Clip, network: PairNetwork, geometry: Geometry) -> Iterator[Step]:
    """Yield each frame's step from the frame before."""
    pictures = ahead(_Picture(small_luma(frame, clip.layout, geometry.size), frame.time_s) for frame in clip.frames())
    pairs = pairwise(chain.from_iterable((p, p) if n == 0 else (p,) for n, p in enumerate(pictures)))
    batches = iter(lambda: list(islice(pairs, 1 if network.device == "cpu" else GPU_BATCH)), [])
    matches = mapped(lambda batch: _matches(batch, network, geometry), batches, workers=min(CORES, 4))
    cells = _complex(geometry.centres(geometry.size[1] // WIDE_CELL_PX, geometry.size[0] // WIDE_CELL_PX)).ravel()
    sheet = StiffSurface(cells)
    for kind, match in _without_pauses(_sorted(chain.from_iterable(matches), network, geometry)):
        thumbnail = cv2.convertScaleAbs(match.picture.half, alpha=255)
        motion = Motion(match.picture.time_s, kind, np.eye(3), float(kind == "repeat"), thumbnail)
        if kind == "first":
            sheet = StiffSurface(cells)
        yield _fitted(motion, match, sheet, cells, geometry) if kind == "moved" else Step(motion)


def _matches(pairs: Sequence[tuple[_Picture, _Picture]], network: PairNetwork, geometry: Geometry) -> list[_Match]:
    """Run the network on pairs of an earlier picture and a later one."""
    earlier, later = (np.stack([picture.luma for picture in side]) for side in zip(*pairs, strict=True))
    flows = network.flow(later, earlier, levels=LEVELS, cell_px=WIDE_CELL_PX)
    return [_checked(*pair, flow, geometry) for pair, flow in zip(pairs, flows, strict=True)]


def _checked(earlier: _Picture, picture: _Picture, flow_px: Image, geometry: Geometry) -> _Match:
    """Judge a flow by how alike it makes the two pictures: at half size, and at a quarter, which forgives blur."""
    evidence, found = _likeness(earlier.details[0], picture.details[0], flow_px / 2)
    if found < SURE_FOUND:
        found = max(found, _likeness(earlier.details[1], picture.details[1], flow_px / 4)[1])
    flow = _complex(flow_px * (2 * np.array(geometry.extent) / geometry.size)).ravel()
    unmoved = evidence @ np.abs(flow) <= REPEAT_SHIFT * evidence.sum()
    same = unmoved and np.abs(cv2.blur(picture.half - earlier.half, (5, 5))).max() * 255 < REPEAT_LEVELS
    return _Match(picture, flow, evidence, found, bool(same))


def _likeness(earlier: Image, later: Image, flow_px: NDArray[np.floating]) -> tuple[Weights, float]:
    """Return each cell's evidence, and the share of the texture that was found."""
    where = cv2.resize(flow_px, later.shape[::-1])
    moved = cv2.remap(earlier, where, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)  # type: ignore[call-overload]
    error, product = (cv2.blur(sums, (3, 3)).ravel() for sums in pyramid.evidence(later, moved, CELL_PX)[5:7])
    contrast = np.maximum(error / 2 + product, 1e-9)
    texture = contrast / (contrast + FAINT)
    evidence = texture * np.interp(product / contrast, MATCH, (0, 1))
    return evidence, float(evidence.sum() / max(texture.sum(), LEAST_TEXTURE * len(texture)))


def _sorted(matches: Iterator[_Match], network: PairNetwork, geometry: Geometry) -> Iterator[tuple[Kind, _Match]]:
    """Yield each frame's kind. Where the scene is lost and then comes back, the match is the one across the gap."""
    waiting: deque[_Match] = deque()
    last = None
    while match := waiting.popleft() if waiting else next(matches, None):
        if last and match.found < LEAST_FOUND <= last.found:
            waiting.extend(islice(matches, BRIDGED_FRAMES - len(waiting)))
            # The scene can only come back at a frame that does not follow from the one before it.
            for index in [index for index, later in enumerate(waiting) if later.found < LEAST_FOUND]:
                [across] = _matches([(last.picture, waiting[index].picture)], network, geometry)
                if across.found > SURE_FOUND:
                    for _ in range(index + 1):
                        yield "hidden", match
                        match = waiting.popleft()
                    match = replace(across, same=False)
                    break
        yield "first" if not last or match.found < LEAST_FOUND else "repeat" if match.same else "moved", match
        last = match


def _without_pauses(frames: Iterable[tuple[Kind, _Match]]) -> Iterator[tuple[Kind, _Match]]:
    """Turn each long run of repeats into what it is, a picture at rest."""
    for kind, run in groupby(frames, lambda frame: frame[0]):
        head = list(islice(run, MOST_REPEATS + 1))
        paused = kind == "repeat" and len(head) > MOST_REPEATS
        yield from (("moved" if paused else kind, match) for _, match in chain(head, run))


def _fitted(motion: Motion, match: _Match, sheet: StiffSurface, cells: Field, geometry: Geometry) -> Step:
    """Split a flow into the sheet's flat part, its curve, and the local motion around it."""
    coefficients, agreeing = sheet.fit(match.flow, match.evidence)
    shape = (geometry.size[1] // WIDE_CELL_PX, geometry.size[0] // WIDE_CELL_PX, -1)
    weight = match.evidence * np.sqrt(agreeing)
    rest = _pairs((match.flow - terms(cells) @ coefficients) * weight)
    sums = cv2.GaussianBlur(np.column_stack([rest, weight]).reshape(shape).astype(np.float32), (0, 0), SPREAD_CELLS)
    sums = geometry.sample(sums, geometry.nodes * geometry.limit / _pairs(cells[-1]))
    local = sums[..., :2] / (sums[..., 2:] + FAINT**2)
    transform = np.eye(3)
    transform[:2] += _pairs(coefficients[[1, 2, 0]]).T
    curve = _pairs(terms(_complex(geometry.nodes))[..., 3:] @ coefficients[3:])
    back = np.linalg.inv(transform[:2, :2]).T  # a residual is added before the transform
    confidence = min(match.found / SURE_FOUND, 1.0)
    residual = ((curve + local) @ back).astype(np.float32)
    motion = replace(motion, transform=transform, confidence=confidence, residual=residual)
    return Step(motion, (curve @ back).astype(np.float32))


def _complex(pairs: NDArray[np.floating]) -> Field:
    return pairs[..., 0] + 1j * pairs[..., 1]


def _pairs(field: Field) -> NDArray[np.float64]:
    return np.stack([field.real, field.imag], axis=-1)
