"""Deblurring a clip's frames as they pass, before they are composed."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from stabilize.core.frames import Frame, Layout
from stabilize.core.geometry import Geometry
from stabilize.core.threads import spread
from stabilize.motion.record import Kind, Motion, by_shot, with_followers
from stabilize.networks.frozen_deblurrer import Mixer
from stabilize.render.deblur.choice import Choice, Look, choose, look, reach_at
from stabilize.render.deblur.restore import LEAST_SIDE_PX, restored, work_size
from stabilize.render.neighbours import with_neighbours


def deblurred(
    frames: Iterator[Frame], motions: Iterable[Motion], layout: Layout, fps: float, mixer: Mixer
) -> Iterator[Frame]:
    """Yield a clip's frames: those that shake blurred restored, and the others untouched."""
    if min(work_size(layout)) < LEAST_SIDE_PX:
        motions = (replace(motion, kind="first") for motion in motions)  # so that no frame has neighbours

    def done(job: tuple[tuple[Kind, Choice], dict[int, Frame]]) -> tuple[Kind, Frame, bool]:
        (kind, choice), near = job
        if not choice.donors:
            return kind, near[0], False
        donors = [(near[offset], shift) for offset, shift in choice.donors]
        frame = restored(near[0], donors, layout, lambda evidence: choice.strength * mixer(evidence))
        return kind, frame, frame is not near[0]

    reach = reach_at(fps)
    jobs = with_neighbours(choices(motions, Geometry(layout), reach), frames, reach)
    twin = None  # the restored frame that a repeat would repeat
    for kind, frame, is_restored in spread(done, jobs):
        if kind in ("first", "moved"):
            twin = frame if is_restored else None
        yield replace(frame, planes=twin.planes) if twin and kind == "repeat" else frame


def choices(motions: Iterable[Motion], geometry: Geometry, reach: int) -> Iterator[tuple[Kind, Choice]]:
    """Yield each frame's kind and choice. No donor lies beyond a cut, or a move that could not be measured."""

    def kind(motion: Motion) -> Kind:
        return "first" if motion.kind == "moved" and not motion.confidence else motion.kind

    for stretch in by_shot(motions, kind):
        yield from _stretch(stretch, geometry, reach)


def _stretch(motions: Iterable[Motion], geometry: Geometry, reach: int) -> Iterator[tuple[Kind, Choice]]:
    """Yield the choices of one stretch, each made with twice `reach` frames in view on either side."""

    def groups() -> Iterator[tuple[int, Look, list[Motion]]]:
        number = 0
        for motion, followers in with_followers(motions, lambda motion: motion.kind in ("repeat", "hidden")):
            yield number, look(motion), followers
            number += 1 + len(followers)

    coming, span = groups(), 2 * reach
    window, index = deque(islice(coming, span + 1)), 0
    while index < len(window):
        number, own, followers = window[index]
        offsets = [other - number for other, _, _ in window]
        yield own.motion.kind, choose([seen for _, seen, _ in window], offsets, reach, geometry)
        yield from ((follower.kind, Choice()) for follower in followers)
        window.extend(islice(coming, 1))
        if index < span:
            index += 1
        else:
            window.popleft()
