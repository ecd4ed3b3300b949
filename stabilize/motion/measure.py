"""How the picture moved over a clip: the steps of measuring, in their order."""

from collections.abc import Iterator

from stabilize.core.frames import Clip
from stabilize.core.geometry import Geometry
from stabilize.core.pyramid import Image
from stabilize.core.threads import spread, staged
from stabilize.motion import anchor
from stabilize.motion.check import checked
from stabilize.motion.fixtures import voted
from stabilize.motion.picture import Picture
from stabilize.motion.record import Motion
from stabilize.motion.residual import residual
from stabilize.motion.shots import Link, links
from stabilize.motion.shutter import completed
from stabilize.motion.stamps import stamped
from stabilize.networks.frozen import OnnxNetwork


def measured(
    clip: Clip, network: OnnxNetwork | None, *, anchored: bool, ignored: Image | None = None
) -> Iterator[Motion]:
    """Yield each frame's motion: with a network, its wobble too; if `anchored`, aligned with a key frame too."""
    geometry, found = Geometry(clip.layout), linked(clip, ignored)
    if network:
        flows = spread(lambda link: (link, residual(network, link, geometry)), found, depth=8)
        found = completed(staged(flows), geometry)
    found = checked(found, geometry)
    if anchored:
        found = anchor.anchored(found, network, geometry, clip.fps)
    return staged(stamped(found, geometry, clip.fps))


def linked(clip: Clip, ignored: Image | None = None) -> Iterator[Link]:
    """Yield each frame's link with an earlier one: its kind, and the camera's motion between them.

    `ignored` is a mask from corner to corner, 1 where nothing is to be measured.
    """
    geometry = Geometry(clip.layout)
    pictures = (Picture(frame, clip.layout, geometry) for frame in clip.frames())
    return links(staged(voted(pictures, geometry, clip.fps, ignored)), geometry, clip.fps)
