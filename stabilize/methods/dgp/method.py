"""The Dataset Generation Pipeline as a method: k passes of frame interpolation and one refinement, m times over."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from stabilize.core.frames import Clip, Frame, Layout
from stabilize.core.geometry import PX, Geometry
from stabilize.core.progress import Progress, counted
from stabilize.core.threads import ahead, mapped
from stabilize.errors import OptionError
from stabilize.methods import guided
from stabilize.methods.dgp.camera import proposals
from stabilize.methods.dgp.canvas import Canvas
from stabilize.methods.dgp.interpolation import interpolated
from stabilize.methods.dgp.pictures import Picture, entered, finished, originals
from stabilize.methods.dgp.refinement import refined
from stabilize.methods.dgp.schedule import pulls
from stabilize.motion.record import Kind, Motion
from stabilize.networks import store
from stabilize.networks.frozen import PairNetwork, load_network
from stabilize.networks.frozen_refiner import Restorer, load_refiner
from stabilize.options import Options
from stabilize.path.plan import Plan
from stabilize.path.planner import plans
from stabilize.render.size import sized

CAMERA_ROUNDS = 2  # of each pass: they cost nothing there, and the sway of a walk outlasts twenty
GPU_BATCH_PIXELS = 2_000_000  # eight frames of 640x360


def measure(clip: Clip, options: Options, *, anchored: bool) -> Iterator[Motion]:
    """Yield each frame's motion, as the default method measures it."""
    return guided.measure(clip, _for_guided(options), anchored=anchored)


def plan(motions: Iterable[Motion], layout: Layout, fps: float, options: Options) -> Iterator[Plan]:
    """Yield the plans of the camera's part of all passes."""
    if options.path != "smooth":
        return guided.plan(motions, layout, fps, options)
    wanted = proposals(motions, Geometry(layout), pulls(options.k) * options.m * CAMERA_ROUNDS)
    return plans(wanted, layout, fps, options)


def render(clip: Clip, plans: Iterable[Plan], options: Options, progress: Progress) -> Iterator[Frame]:
    """Yield the stabilized frames."""
    stabilizer, refiner = map(str, weight_files(options.weights).values())
    networks = load_network(stabilizer, options.device), load_refiner(refiner, options.device)
    return counted(cycled(clip, plans, options, *networks, progress), progress, "interpolating", clip.frame_count)


def measured_with(options: Options) -> dict[str, str]:
    """Check the options, and return all in them that the motions depend on."""
    return guided.measured_with(_for_guided(options))


def cycled(
    clip: Clip, plans: Iterable[Plan], options: Options, network: PairNetwork, refiner: Restorer, progress: Progress
) -> Iterator[Frame]:
    """Yield the frames of the cycle, run with the given networks. Each pass holds three frames or so at a time."""
    canvas = Canvas(sized(clip.layout, options.size))
    batch = 1 if network.device == "cpu" else max(GPU_BATCH_PIXELS // math.prod(canvas.size), 1)
    frames = originals(_camera_steadied(clip, plans, options, progress), canvas)
    pictures: Iterable[Picture] = ahead(entered(frames, canvas, network, batch), batch)
    for _ in range(options.m):
        if options.interpolator:
            from stabilize.methods.dgp.plugin import interpolated_by

            pictures = interpolated_by(options.interpolator, pictures, canvas, pulls(options.k), network)
        else:
            for pull in pulls(options.k):
                pictures = interpolated(pictures, canvas, pull)
        pictures = ahead(refined(pictures, canvas, refiner, batch), batch)  # or the cycles would take turns
    return chain.from_iterable(mapped(lambda picture: finished(picture, canvas), pictures, workers=1))


def weight_files(weights: str | None) -> dict[str, Path]:
    """Return the files of the pair network and the refiner. A reference may hold just one; the other is then ours."""
    if weights == "none":
        raise OptionError("the dgp method is made of its two networks, and cannot run with --weights none")
    return store.locate_each(weights, ("stabilizer", "refiner"))


def _for_guided(options: Options) -> Options:
    return replace(options, weights=str(weight_files(options.weights)["stabilizer"]))


def _camera_steadied(
    clip: Clip, plans: Iterable[Plan], options: Options, progress: Progress
) -> Iterator[tuple[Frame, Kind, float]]:
    """Yield each frame after the camera's part of all passes, with its kind and how far that moved it."""
    nodes = Geometry(clip.layout).nodes
    planned: deque[tuple[Kind, float]] = deque()

    def noted(plan: Plan) -> Plan:
        moved_px = 0.0 if options.rigid else float(np.linalg.norm(plan.mesh - nodes, axis=-1).mean() / PX)
        # A shot of one frame takes part in no pass.
        planned.append(("first" if plan.is_left_alone else plan.motion.kind, moved_px))
        return plan

    return ((frame, *planned.popleft()) for frame in guided.render(clip, map(noted, plans), options, progress))
