"""The ways to stabilize a clip, each a short composition of the other packages' steps."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from stabilize.core.frames import Clip, Frame
from stabilize.core.geometry import Geometry
from stabilize.core.progress import Progress
from stabilize.options import Options
from stabilize.path.planner import Plan
from stabilize.video.bars import Inset, find_picture

MODULES = {"guided": "guided", "blind": "blind.method", "dgp": "dgp.method"}


def stabilized(
    clip: Clip, options: Options, progress: Progress, on_motion: Callable[[dict[str, Any]], None] | None = None
) -> Iterator[Frame]:
    """Yield one stabilized frame for each of the clip's. `on_motion` gets each frame's record, for `--save-motion`."""
    method = import_module(f"stabilize.methods.{MODULES[options.method]}")
    box = find_picture(clip, progress)

    def on_plan(number: int, plan: Plan, geometry: Geometry) -> None:
        assert on_motion is not None
        on_motion(
            {
                "frame": number,
                "time_s": plan.motion.time_s,
                "kind": plan.motion.kind,
                "confidence": round(plan.motion.confidence, 4),
                "motion": geometry.matrix_in_pixels(plan.motion.transform, box[:2] if box else (0, 0)).tolist(),
                "correction": geometry.matrix_in_pixels(plan.correction, box[:2] if box else (0, 0)).tolist(),
            }
        )

    inset = Inset(clip, box) if box else None
    frames: Iterator[Frame] = method.stabilize(inset or clip, options, progress, on_plan if on_motion else None)
    return inset.restored(frames) if inset else frames
