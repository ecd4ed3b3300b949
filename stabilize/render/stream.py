"""Rendering a clip: every method's motions end here, and become frames."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from stabilize.core.frames import Clip, Frame
from stabilize.core.geometry import Geometry
from stabilize.core.progress import Progress, counted
from stabilize.core.threads import WORKERS, ahead, mapped
from stabilize.options import Options
from stabilize.path.planner import CONTEXT_FRAMES, WINDOW_FRAMES, Plan, Proposal, plans
from stabilize.render.compose import compose

FILL_BYTES = 500e6  # the most that the frames held as donors may take

OnPlan = Callable[[int, Plan, Geometry], None]
"""Gets each frame's number and plan."""


def render(
    clip: Clip, proposals: Iterable[Proposal], options: Options, progress: Progress, on_plan: OnPlan | None = None
) -> Iterator[Frame]:
    """Yield the corrected frames. The clip is read here once more, a few seconds behind `proposals`."""
    layout, geometry = clip.layout, Geometry(clip.layout)
    samples = sum(layout.width * layout.height / (across * down) for across, down in layout.steps)
    affordable = int(FILL_BYTES / (samples * (1 if layout.depth == 8 else 2)) / 2)
    reach = min(CONTEXT_FRAMES, affordable) if options.borders == "fill" else 0
    progress("measuring", 0, clip.frame_count)  # The first frame can take long, while kernels compile.
    measured = counted(proposals, progress, "measuring", clip.frame_count)

    def jobs() -> Iterator[tuple[Plan, Frame, list[Frame]]]:
        frames = clip.frames()
        held: deque[Frame] = deque(maxlen=2 * reach + 1)
        read = 0
        # Plans come a window at a time. With one in hand, rendering goes on while the next is measured.
        for number, plan in enumerate(
            ahead(plans(measured, geometry, options, fps=clip.fps, reach=reach), WINDOW_FRAMES)
        ):
            for frame in islice(frames, number + reach + 1 - read):
                held.append(frame)
                read += 1
            if on_plan:
                on_plan(number, plan, geometry)
            yield plan, held[number - read], [held[donor - read] for donor, _ in plan.donors]

    def rendered(job: tuple[Plan, Frame, list[Frame]]) -> Frame:
        plan, frame, donors = job
        meshes = [geometry.in_pixels(mesh) for _, mesh in plan.donors]
        pairs = list(zip(donors, meshes, strict=True))
        return compose(frame, layout, geometry.in_pixels(plan.mesh), pairs, black=options.borders == "black")

    return mapped(rendered, jobs(), workers=WORKERS) if WORKERS > 1 else map(rendered, jobs())
