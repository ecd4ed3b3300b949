"""The default method: measure the camera, smooth its path, and let the network take out the wobble that is left."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from stabilize.core.frames import Clip, Frame, Layout
from stabilize.core.helper import aside
from stabilize.core.progress import Progress
from stabilize.motion.measure import measured
from stabilize.motion.picture import reduced
from stabilize.motion.record import Motion
from stabilize.networks import store
from stabilize.networks.frozen import locate_warp
from stabilize.networks.frozen_deblurrer import load_deblurrer
from stabilize.networks.runtime import choose_device
from stabilize.options import Options
from stabilize.path.plan import Plan, donor_reach
from stabilize.path.planner import plans
from stabilize.render.size import sized
from stabilize.render.stream import rendered

MODELS = ("stabilizer", "deblurrer")
BRIEF_FRAMES = 20  # fewer are measured before a second process has loaded its kernels


def measure(clip: Clip, options: Options, *, anchored: bool) -> Iterator[Motion]:
    """Yield each frame's motion and, unless the weights are "none", the parallax and wobble that it leaves."""
    weights = None if options.weights == "none" else _warp_file(options)
    ignored = options.ignore[0] if options.ignore else None
    step = partial(measured, layout=clip.layout, fps=clip.fps, weights=weights, anchored=anchored, ignored=ignored)
    is_brief = 0 < (clip.frame_count or 0) < BRIEF_FRAMES
    motions = step(reduced(clip)) if is_brief else aside(step, reduced(clip))
    if not options.follow:
        return motions
    from stabilize.motion.subject import tracked  # SciPy's transforms are slow to import.

    return tracked(motions, clip, options.follow)


def plan(motions: Iterable[Motion], layout: Layout, fps: float, options: Options) -> Iterator[Plan]:
    """Yield each frame's plan, along the path that the options ask for."""
    return plans(((motion, None) for motion in motions), layout, fps, options)


def render(clip: Clip, plans: Iterable[Plan], options: Options, progress: Progress) -> Iterator[Frame]:
    """Yield the stabilized frames."""
    reach, output = donor_reach(clip.layout, clip.fps, options), sized(clip.layout, options.size)
    deblurrer = load_deblurrer(store.locate_each(options.weights, MODELS)["deblurrer"]) if options.deblurs else None
    black, zoom = options.borders == "black", options.zoom or 1
    return rendered(clip, plans, reach=reach, black=black, output=output, zoom=zoom, deblurrer=deblurrer)


def measured_with(options: Options) -> dict[str, str]:
    """Check the options, and return all in them that the motions depend on."""
    if options.device != "auto":
        choose_device(options.device)  # This method needs no GPU, but one that is not there is still an error.
    weights = "none" if options.weights == "none" else store.checksum(store.read(_warp_file(options))[1])
    return {"method": "guided", "weights": weights}


def _warp_file(options: Options) -> Path:
    return locate_warp(str(store.locate_each(options.weights, MODELS)["stabilizer"]))
