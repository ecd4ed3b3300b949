"""An account of what a run did to the picture, gathered from its plans."""

from dataclasses import dataclass, replace

from stabilize.path.plan import Plan, Reason

JOINED_S = 0.5  # trouble that comes back within this time is one stretch


@dataclass(frozen=True)
class Shot:
    """The time from one cut to the next, in seconds of the input as a player shows them."""

    start_s: float
    end_s: float
    zoom: float  # the mean
    lens_degrees: float | None = None  # a fisheye's field of view, if one was found or given
    readout: float | None = None  # the share of a frame's time that a rolling shutter takes, if one was found


@dataclass(frozen=True)
class Trouble:
    """A stretch that was not stabilized as asked. `docs/run.md` explains the reasons."""

    start_s: float
    end_s: float
    reason: Reason


class Report:
    """Takes each frame's plan in turn. `origin_s` is the time on the clip's clock that players show as 0:00."""

    def __init__(self, fps: float, origin_s: float) -> None:
        self._duration_s, self._origin_s = 1 / fps, origin_s
        self._shots: list[Shot] = []
        self._trouble: dict[Reason, list[Trouble]] = {}
        self._frames = self._shot_frames = 0
        self._before_px = self._after_px = self._view = 0.0
        self._has_moved = False

    def add(self, plan: Plan) -> None:
        start_s = round(plan.motion.time_s - self._origin_s, 3)
        end_s = round(start_s + self._duration_s, 3)
        # Frames with nothing to measure, such as black ones, each come as a first; they make no shots for a viewer.
        is_cut = plan.motion.kind == "first" and plan.trouble != "lost track" and self._has_moved
        if is_cut or not self._shots:
            self._shots[-1:] = [*(replace(shot, end_s=start_s) for shot in self._shots[-1:]), Shot(start_s, end_s, 1)]
            self._shot_frames = 0
        self._has_moved |= plan.motion.kind != "first"
        self._frames, self._shot_frames, shot = self._frames + 1, self._shot_frames + 1, self._shots[-1]
        lens = round(plan.lens_degrees) if plan.lens_degrees else shot.lens_degrees
        readout = round(plan.readout, 2) if plan.readout else shot.readout
        zoom = shot.zoom + (plan.zoom - shot.zoom) / self._shot_frames
        self._shots[-1] = Shot(shot.start_s, end_s, zoom, lens, readout)
        self._before_px, self._after_px = self._before_px + plan.jitter_px[0], self._after_px + plan.jitter_px[1]
        self._view += min(plan.zoom**-2, 1)
        if plan.trouble:
            stretches = self._trouble.setdefault(plan.trouble, [])
            if stretches and start_s < stretches[-1].end_s + JOINED_S:
                start_s = stretches.pop().start_s
            stretches.append(Trouble(start_s, end_s, plan.trouble))

    @property
    def shake_removed(self) -> float:
        """The share of the jitter that is gone, as the measured motion predicts it."""
        return round(1 - self._after_px / self._before_px, 3) if self._before_px else 0.0

    @property
    def view_kept(self) -> float:
        """The mean share of a frame's area that the zoom leaves."""
        return self._view / self._frames if self._frames else 1.0

    @property
    def shots(self) -> tuple[Shot, ...]:
        return tuple(replace(shot, zoom=round(shot.zoom, 3)) for shot in self._shots)

    @property
    def trouble(self) -> tuple[Trouble, ...]:
        return tuple(sorted((one for some in self._trouble.values() for one in some), key=lambda one: one.start_s))
