"""Rendering a clip: every method's plans end here, and become frames."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from stabilize.core.frames import Clip, Frame
from stabilize.core.geometry import Geometry
from stabilize.core.threads import WORKERS, ahead, mapped
from stabilize.path.plan import Plan
from stabilize.render.compose import compose

PLANS_AHEAD = 60  # Plans come a window at a time. With one in hand, rendering goes on while the next is measured.


def rendered(clip: Clip, plans: Iterable[Plan], *, reach: int, black: bool) -> Iterator[Frame]:
    """Yield the corrected frames, whose donors are at most `reach` away. The clip is read here, behind the plans."""
    layout, geometry = clip.layout, Geometry(clip.layout)

    def jobs() -> Iterator[tuple[Plan, Frame, list[Frame]]]:
        frames = clip.frames()
        held: deque[Frame] = deque(maxlen=2 * reach + 1)
        read = 0
        for number, plan in enumerate(ahead(plans, PLANS_AHEAD)):
            for frame in islice(frames, number + reach + 1 - read):
                held.append(frame)
                read += 1
            yield plan, held[number - read], [held[number + offset - read] for offset, _ in plan.donors]
        next(frames, None)  # A clip says at its end what is wrong with it.

    def composed(job: tuple[Plan, Frame, list[Frame]]) -> Frame:
        plan, frame, donors = job
        meshes = [geometry.in_pixels(mesh) for _, mesh in plan.donors]
        return compose(frame, layout, geometry.in_pixels(plan.mesh), list(zip(donors, meshes, strict=True)), black)

    return mapped(composed, jobs(), workers=WORKERS) if WORKERS > 1 else map(composed, jobs())
