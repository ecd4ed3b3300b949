"""The motion-blind method: each point of a frame is moved to where the network finds it, on average, in its neighbours.

No camera is aligned and no path is chosen. The paper's network averages five frames; here the flows of consecutive
frames are chained, which widens the window at the cost of one network pass a frame.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice, tee
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Clip, Frame
from stabilize.core.geometry import PX, Geometry
from stabilize.core.progress import Progress, counted
from stabilize.errors import OptionError
from stabilize.methods.blind.flow import Step, steps
from stabilize.networks import frozen, runtime, store
from stabilize.options import Options
from stabilize.path.planner import Proposal
from stabilize.path.shot import Shot
from stabilize.path.wobble import line_fit
from stabilize.render.stream import OnPlan, render

WINDOW_OF_SMOOTH = 0.4  # the sigma of the sheet's window, as a share of `--smooth`
REACH = 3.0  # sigmas
MOST_REACH_FRAMES = 150
SHEET_NODES = 13  # across and down: the sheet is smooth, so few of its points need following
INVERSIONS = 2  # steps that turn where each point goes into where each node comes from
LOCAL_FRAMES = 1.5  # the sigma of the window for what the sheet leaves
MOST_LOCAL = 2.0 * PX  # a larger local correction would bend faces
MAX_ZOOM = 1.0  # unless the user chooses: the method keeps the full frame


def stabilize(clip: Clip, options: Options, progress: Progress, on_plan: OnPlan | None = None) -> Iterator[Frame]:
    """Yield the stabilized frames."""
    if options.weights == "none":
        raise OptionError("the blind method is the network alone, and cannot run with --weights none")
    if options.path != "smooth":
        raise OptionError(f"--path {options.path} needs a camera path, which the blind method has not; use guided")
    path = store.locate(options.weights, "stabilizer")
    if store.read_header(path, "stabilizer").architecture != frozen.ARCHITECTURE:
        if on_plan:
            raise OptionError("these weights paint their frames, so there is no motion to save")
        return counted(_painted(clip, path, options), progress, "painting", clip.frame_count)
    if options.borders == "fill":
        options = replace(options, max_zoom=options.max_zoom or MAX_ZOOM)
    geometry = Geometry(clip.layout)
    found = steps(clip, frozen.load_network(str(path), options.device), geometry)
    return render(
        clip, proposals(found, geometry, WINDOW_OF_SMOOTH * options.smooth, clip.fps), options, progress, on_plan
    )


def proposals(found: Iterable[Step], geometry: Geometry, sigma_s: float, fps: float) -> Iterator[Proposal]:
    """Yield each frame's motion, and the mesh that moves it to its average over a window of `sigma_s` seconds."""
    reach = min(int(REACH * sigma_s * fps) + 1, MOST_REACH_FRAMES)
    for shot in _shots(found):
        frames, leading = tee(shot)
        keys = (step for step in leading if step.motion.kind in ("first", "moved"))
        before: deque[Step] = deque(maxlen=reach)
        coming: deque[Step] = deque()
        for step in frames:
            if step.motion.kind in ("repeat", "hidden"):
                yield step.motion, None
                continue
            coming.extend(islice(keys, reach + 1 - len(coming)))
            yield step.motion, _averaged([*before, *coming], len(before), geometry, sigma_s)
            before.append(coming.popleft())


def _averaged(window: Sequence[Step], index: int, geometry: Geometry, sigma_s: float) -> NDArray[np.float64]:
    """Return, for each node, the point of frame `index` whose average position over the window is that node."""
    if len(window) < 3 or not sigma_s:
        return geometry.nodes
    sheets = Shot([replace(step.motion, residual=step.curve) for step in window], geometry)
    shares = line_fit((sheets.times_s - sheets.times_s[index]) / sigma_s)
    nodes = np.stack(np.meshgrid(*(np.linspace(-side, side, SHEET_NODES) for side in geometry.limit)), -1).reshape(
        -1, 2
    )
    points = nodes
    for _ in range(INVERSIONS):
        points = points + nodes - np.tensordot(shares, sheets.follow(index, points, 0, len(window) - 1)[0], 1)
    mesh = geometry.nodes + geometry.sample(
        (points - nodes).reshape(SHEET_NODES, -1, 2).astype(np.float32), geometry.nodes
    )

    reach = int(REACH * LOCAL_FRAMES)
    first, last = max(index - reach, 0), min(index + reach, len(window) - 1)
    flows = Shot([step.motion for step in window[first : last + 1]], geometry)
    points = mesh.reshape(-1, 2)
    on_sheet = sheets.follow(index, points, first, last)[0]
    strayed = flows.follow(index - first, points, 0, last - first)[0] - on_sheet
    local_s = min(LOCAL_FRAMES * float(np.median(flows.gaps_s)), sigma_s)
    local = np.tensordot(line_fit((flows.times_s - flows.times_s[index - first]) / local_s), strayed, 1)
    # Wobble comes from shake, so where the sheet is calm whatever strays is a subject, and is left alone.
    most = min(MOST_LOCAL, np.sqrt(2 * np.square(np.diff(on_sheet, 2, axis=0)).mean())) + 1e-9
    local /= np.hypot(1, np.hypot(*local.T) / most)[:, None]
    return np.asarray(mesh - local.reshape(mesh.shape))


def _shots(found: Iterable[Step]) -> Iterator[Iterator[Step]]:
    count = 0

    def number(step: Step) -> int:
        nonlocal count
        count += step.motion.kind == "first"
        return count

    return (shot for _, shot in groupby(found, number))


def _painted(clip: Clip, weights: Path, options: Options) -> Iterator[Frame]:
    """Run the paper's network, a shot at a time. It cannot tell a cut, so the shipped network does that."""
    from stabilize.networks.synthesis import paint
    from stabilize.video import from_rgb, to_rgb

    layout, frames = clip.layout, clip.frames()
    device = runtime.choose_device(options.device)
    for shot in _shots(steps(clip, frozen.load_network(None, device), Geometry(layout))):
        originals, inputs = tee(next(frames) for _ in shot)
        painted = paint((to_rgb(frame, layout) for frame in inputs), weights, device)
        for frame, picture in zip(originals, painted, strict=True):
            colour = from_rgb(picture, layout)[: -1 if layout.alpha else None]
            yield replace(frame, planes=colour + frame.planes[len(colour) :])
