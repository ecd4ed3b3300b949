"""The motion-blind method: each point of a frame is moved to where the network finds it, on average, in its neighbours.

No camera's path is chosen. The paper's network averages five frames; here the flows of consecutive frames are chained,
which widens the window at the cost of one network pass a frame.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee

from stabilize.core.frames import Clip, Frame, Layout
from stabilize.core.geometry import Geometry
from stabilize.core.progress import Progress, counted
from stabilize.errors import OptionError
from stabilize.methods import guided
from stabilize.methods.blind.averaging import proposals
from stabilize.methods.blind.flow import by_network
from stabilize.motion.check import checked
from stabilize.motion.measure import linked
from stabilize.motion.picture import reduced
from stabilize.motion.record import Motion, by_shot
from stabilize.motion.stamps import stamped
from stabilize.networks import frozen, runtime, store
from stabilize.options import Options
from stabilize.path.plan import Plan
from stabilize.path.planner import plans

WINDOW_OF_SMOOTH = 0.4  # the sigma of the window, as a share of `--smooth`


def measure(clip: Clip, options: Options, *, anchored: bool) -> Iterator[Motion]:
    """Yield each frame's motion as the network sees it. There is no locked path to anchor."""
    links, geometry = linked(reduced(clip), clip.layout, clip.fps), Geometry(clip.layout)
    if not paints(options):
        links = checked(by_network(links, frozen.load_network(options.weights, options.device), geometry), geometry)
    return stamped(links, geometry, clip.fps)


def plan(motions: Iterable[Motion], layout: Layout, fps: float, options: Options) -> Iterator[Plan]:
    """Yield each frame's plan."""
    wanted = proposals(motions, Geometry(layout), WINDOW_OF_SMOOTH * options.smooth_s, fps)
    return plans(wanted, layout, fps, options)


def render(clip: Clip, plans: Iterable[Plan], options: Options, progress: Progress) -> Iterator[Frame]:
    """Yield the stabilized frames."""
    if paints(options):
        return counted(_painted(clip, plans, options), progress, "painting", clip.frame_count)
    return guided.render(clip, plans, options, progress)


def measured_with(options: Options) -> dict[str, str]:
    """Check the options, and return all in them that the motions depend on."""
    if options.weights == "none":
        raise OptionError("the blind method is the network alone, and cannot run with --weights none")
    if options.path != "smooth":
        raise OptionError(f"--path {options.path} needs a camera path, which the blind method has not; use guided")
    if (options.zoom or options.size) and paints(options):
        raise OptionError("these weights paint their frames, and can neither zoom nor resize them")
    return {"method": "blind", "weights": store.checksum(store.read(store.locate(options.weights, "stabilizer"))[1])}


def paints(options: Options) -> bool:
    """Whether the weights are of the paper's architecture, which paints its frames and finds no flow."""
    path = store.locate(options.weights, "stabilizer")
    return store.read_header(path, "stabilizer").architecture != frozen.ARCHITECTURE


def _painted(clip: Clip, plans: Iterable[Plan], options: Options) -> Iterator[Frame]:
    """Run the paper's network, a shot at a time: it cannot tell a cut."""
    from stabilize.networks.synthesis import paint
    from stabilize.video import from_rgb, to_rgb

    layout, frames = clip.layout, clip.frames()
    weights, device = store.locate(options.weights, "stabilizer"), runtime.choose_device(options.device)
    for shot in by_shot(plans, lambda plan: plan.motion.kind):
        originals, inputs = tee(next(frames) for _ in shot)
        painted = paint((to_rgb(frame, layout) for frame in inputs), weights, device)
        for frame, picture in zip(originals, painted, strict=True):
            colour = from_rgb(picture, layout)[: -1 if layout.alpha else None]
            yield replace(frame, planes=colour + frame.planes[len(colour) :])
