"""The default method: measure the camera, smooth its path, and let the network take out the wobble that is left."""

from collections.abc import Iterator

from stabilize.core.frames import Clip, Frame
from stabilize.core.progress import Progress
from stabilize.motion.measure import measure
from stabilize.networks.runtime import choose_device
from stabilize.options import Options
from stabilize.render.stream import OnPlan, render


def stabilize(clip: Clip, options: Options, progress: Progress, on_plan: OnPlan | None = None) -> Iterator[Frame]:
    """Yield the stabilized frames."""
    if options.device != "auto":
        choose_device(options.device)  # This method needs no GPU, but one that is not there is still an error.
    return render(clip, ((motion, None) for motion in measure(clip, options)), options, progress, on_plan)
