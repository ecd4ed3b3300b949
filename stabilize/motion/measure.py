"""How the picture moved over a clip: the steps of measuring, in their order."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from stabilize.core.frames import Clip
from stabilize.core.geometry import Geometry
from stabilize.core.threads import WORKERS, mapped
from stabilize.motion import anchor
from stabilize.motion.check import checked
from stabilize.motion.fixtures import voted
from stabilize.motion.picture import Picture
from stabilize.motion.record import Motion
from stabilize.motion.residual import residual
from stabilize.motion.shots import Link, links
from stabilize.networks.frozen import OnnxNetwork


def linked(clip: Clip) -> Iterator[Link]:
    """Yield each frame's link with an earlier one: its kind, and the camera's motion between them."""
    geometry = Geometry(clip.layout)
    pictures = (Picture(frame, clip.layout, geometry) for frame in clip.frames())
    return links(voted(pictures, geometry, clip.fps), geometry, clip.fps)


def camera_links(clip: Clip, *, anchored: bool) -> Iterator[Link]:
    """Yield the links, checked against the picture and, if `anchored`, aligned with a key frame too."""
    found = checked(linked(clip), Geometry(clip.layout))
    return anchor.anchored(found) if anchored else found


def with_residuals(links: Iterable[Link], network: OnnxNetwork, geometry: Geometry) -> Iterator[Motion]:
    """Yield each link's motion, with the parallax and wobble that it leaves."""

    def completed(link: Link) -> Motion:
        motion = link.motion
        if motion.kind != "moved" or not motion.confidence:
            return motion
        return replace(motion, residual=residual(network, link, geometry))

    return mapped(completed, links, workers=WORKERS, depth=8)
