"""How a clip moves according to the network: its flow between frames, as a stiff surface and the local motion on it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core import pyramid
from stabilize.core.geometry import Geometry
from stabilize.core.pyramid import CELL_PX, WIDE_CELL_PX, Image
from stabilize.core.threads import CORES, mapped
from stabilize.methods.blind.surface import Field, StiffSurface, Weights, terms
from stabilize.motion.record import Motion
from stabilize.motion.shots import Link
from stabilize.networks.frozen import PairNetwork

LEVELS = 6  # enough for a fifth of the picture's width a frame
GPU_BATCH = 32  # pairs
FAINT = 0.1  # the mean square contrast, of about 1, at which a cell's say is halved
MATCH = (0.6, 0.9)  # the correlations at which a cell counts as found not at all, and fully
SPREAD_CELLS = 0.8  # sigma of the average that takes what the surface leaves to the mesh


def by_network(links: Iterable[Link], network: PairNetwork, geometry: Geometry) -> Iterator[Link]:
    """Yield the links with the network's motion in place of the camera's. Their kinds and confidences stay."""
    source = iter(links)
    batches = iter(lambda: list(islice(source, 1 if network.device == "cpu" else GPU_BATCH)), [])
    flows = mapped(lambda batch: _flows(batch, network, geometry), batches, workers=min(CORES, 4))
    cells = _complex(geometry.centres(geometry.size[1] // WIDE_CELL_PX, geometry.size[0] // WIDE_CELL_PX)).ravel()
    regions, surface = geometry.region_at(cells), StiffSurface(cells)
    for link, flow, evidence in chain.from_iterable(flows):
        if not link.motion.confidence and link.motion.kind != "hidden":
            surface = StiffSurface(cells)
        if link.motion.kind == "moved" and link.motion.confidence:
            evidence *= link.frame.scene[regions]
            link = replace(link, motion=_fitted(link.motion, flow, evidence, surface, cells, geometry))
        yield link


def _flows(links: Sequence[Link], network: PairNetwork, geometry: Geometry) -> list[tuple[Link, Field, Weights]]:
    """Return for each link where each cell lies in the earlier picture, and how well it was found there."""
    earlier, later = np.stack([link.earlier.luma for link in links]), np.stack([link.picture.luma for link in links])
    flows = network.flow(later, earlier, levels=LEVELS, cell_px=WIDE_CELL_PX)
    pixel = 2 * np.array(geometry.extent) / geometry.size
    return [
        (link, _complex(flow * pixel).ravel(), _likeness(link.earlier.levels[1], link.picture.levels[1], flow / 2))
        for link, flow in zip(links, flows, strict=True)
    ]


def _likeness(earlier: Image, later: Image, flow_px: NDArray[np.floating]) -> Weights:
    """Return each cell's evidence: from 0, for one that is blank or was not found, to 1."""
    where = cv2.resize(flow_px, later.shape[::-1])
    moved = cv2.remap(earlier, where, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)  # type: ignore[call-overload]
    error, product = (cv2.blur(sums, (3, 3)).ravel() for sums in pyramid.evidence(later, moved, CELL_PX)[5:7])
    contrast = np.maximum(error / 2 + product, 1e-9)
    return np.asarray(contrast / (contrast + FAINT) * np.interp(product / contrast, MATCH, (0, 1)))


def _fitted(
    motion: Motion, flow: Field, evidence: Weights, surface: StiffSurface, cells: Field, geometry: Geometry
) -> Motion:
    """Split a flow into the surface's flat part, its curve, and the local motion around it."""
    coefficients, agreeing = surface.fit(flow, evidence)
    shape = (geometry.size[1] // WIDE_CELL_PX, geometry.size[0] // WIDE_CELL_PX, -1)
    weight = evidence * np.sqrt(agreeing)
    rest = _pairs((flow - terms(cells) @ coefficients) * weight)
    sums = cv2.GaussianBlur(np.column_stack([rest, weight]).reshape(shape).astype(np.float32), (0, 0), SPREAD_CELLS)
    sums = geometry.sample(sums, geometry.nodes * geometry.limit / _pairs(cells[-1]))
    local = sums[..., :2] / (sums[..., 2:] + FAINT**2)
    transform = np.eye(3)
    transform[:2] += _pairs(coefficients[[1, 2, 0]]).T
    curve = _pairs(terms(_complex(geometry.nodes))[..., 3:] @ coefficients[3:])
    back = np.linalg.inv(transform[:2, :2]).T  # a residual is added before the transform
    residual = ((curve + local) @ back).astype(np.float16)
    return replace(motion, transform=transform, residual=residual, curve=(curve @ back).astype(np.float16))


def _complex(pairs: NDArray[np.floating]) -> Field:
    return pairs[..., 0] + 1j * pairs[..., 1]


def _pairs(field: Field) -> NDArray[np.float64]:
    return np.stack([field.real, field.imag], axis=-1)
