"""The default method: measure the camera, smooth its path, and let the network take out the wobble that is left."""

from collections.abc import Iterator

from stabilize.camera.motion import measure
from stabilize.frames import Clip, Frame
from stabilize.networks.frozen import load_network
from stabilize.options import Options
from stabilize.progress import Progress
from stabilize.render.stream import OnPlan, render


def stabilize(clip: Clip, options: Options, progress: Progress, on_plan: OnPlan | None = None) -> Iterator[Frame]:
    """Yield the stabilized frames."""
    network = None if options.weights == "none" else load_network(options.weights, options.device)
    motions = measure(clip, network, anchored=options.path == "lock")
    return render(clip, ((motion, None) for motion in motions), options, progress, on_plan)
