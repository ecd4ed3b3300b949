"""How the picture moved over a clip: the steps of measuring, in their order.

They share one thread. Their calls are so short that more threads would only hand the GIL to and fro.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from stabilize.core.frames import Layout
from stabilize.core.geometry import Geometry
from stabilize.core.pyramid import Image
from stabilize.motion import anchor
from stabilize.motion.check import checked
from stabilize.motion.fixtures import voted
from stabilize.motion.picture import Picture, Reduced
from stabilize.motion.record import Motion
from stabilize.motion.residual import residual
from stabilize.motion.shots import Link, links
from stabilize.motion.shutter import completed
from stabilize.motion.stamps import stamped
from stabilize.networks.frozen import OnnxNetwork


def measured(
    frames: Iterable[Reduced], layout: Layout, fps: float, weights: Path | None, anchored: bool, ignored: Image | None
) -> Iterator[Motion]:
    """Yield each frame's motion: with weights, its wobble too; if `anchored`, aligned with a key frame too."""
    geometry, found = Geometry(layout), linked(frames, layout, fps, ignored)
    # One small pair at a time takes less on the CPU than a GPU would save.
    if network := OnnxNetwork(weights) if weights else None:
        found = completed(((link, residual(network, link, geometry)) for link in found), geometry)
    found = checked(found, geometry)
    if anchored:
        found = anchor.anchored(found, network, geometry, fps)
    return stamped(found, geometry, fps)


def linked(frames: Iterable[Reduced], layout: Layout, fps: float, ignored: Image | None = None) -> Iterator[Link]:
    """Yield each frame's link with an earlier one: its kind, and the camera's motion between them.

    `ignored` is a mask from corner to corner, 1 where nothing is to be measured.
    """
    geometry = Geometry(layout)
    pictures = (Picture(frame, layout, geometry) for frame in frames)
    return links(voted(pictures, geometry, fps, ignored), geometry, fps)
