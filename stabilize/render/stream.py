"""Rendering a clip: every method's plans end here, and become frames."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee

from stabilize.core.frames import Clip, Frame, Layout
from stabilize.core.geometry import Geometry
from stabilize.core.scaling import low_passed
from stabilize.core.threads import spread, staged
from stabilize.motion.record import Motion
from stabilize.networks.frozen_deblurrer import Mixer
from stabilize.path.plan import Plan
from stabilize.render.compose import compose, rounded
from stabilize.render.deblur.stream import deblurred
from stabilize.render.neighbours import with_neighbours
from stabilize.render.stamps import Stamp, lifted, put_back

PLANS_AHEAD = 60  # Plans come a window at a time. With one in hand, rendering goes on while the next is planned.


def rendered(
    clip: Clip, plans: Iterable[Plan], *, reach: int, black: bool, output: Layout, zoom: float, deblurrer: Mixer | None
) -> Iterator[Frame]:
    """Yield the corrected frames, whose donors are at most `reach` away. The clip is read here, behind the plans.

    The frames get the size of `output`, and keep the detail that it can hold at this `zoom`.
    """
    layout, geometry = clip.layout, Geometry(clip.layout)

    own, earlier = tee(staged(plans, PLANS_AHEAD))
    stamps: deque[list[Stamp]] = deque()

    def scenes() -> Iterator[Frame]:
        for frame, its_stamps in lifted(clip.frames(), (plan.motion for plan in earlier), layout, borrow=reach > 0):
            stamps.append(its_stamps)
            yield frame

    def composed(job: tuple[Plan, dict[int, Frame], list[Stamp]]) -> Frame:
        plan, near, its_stamps = job
        meshes = ((near[offset], geometry.in_pixels(mesh)) for offset, mesh in ((0, plan.mesh), *plan.donors))
        (own, mesh), *donors = ((one, m if plan.motion.waves is None else rounded(m)) for one, m in meshes)
        frame = compose(own, layout, mesh, donors, black, output)
        return put_back(frame, its_stamps, layout)

    frames = scenes()
    if deblurrer:
        own, soft = tee(own)
        frames = deblurred(frames, map(_believed, soft), layout, clip.fps, deblurrer)
    if output != layout:
        frames = spread(lambda frame: low_passed(frame, layout, output, zoom), frames)
    jobs = ((plan, near, stamps.popleft()) for plan, near in with_neighbours(own, frames, reach))
    return spread(composed, jobs)


def _believed(plan: Plan) -> Motion:
    """A motion that is too doubtful to correct, or that is no shake, is no ground for deblurring either."""
    return replace(plan.motion, confidence=0.0) if plan.is_left_alone else plan.motion
