"""A video's scores, gathered in one pass over its frames."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.core.threads import ahead
from stabilize.errors import InputError
from stabilize.metrics.fidelity import Change, Comparison, Pair
from stabilize.metrics.motion import MIN_STRETCH_FRAMES, Step, measure_steps, stability, stretches, worst_second
from stabilize.metrics.prepared import PreparedFrame
from stabilize.metrics.verdict import verdict

LISTED_RANGES = 6
SAME_RATE_SHARE = 0.9  # reference frames for each of the video's; with fewer, jitter per frame does not compare
PATH_AXES = ("across (px)", "down (px)", "rotation (degrees)")


@dataclass(frozen=True, kw_only=True)
class Scores:
    """What `docs/score.md` defines. A figure that could not be measured is None, and `notes` says why."""

    frames: int
    jitter: float | None  # pixels at 640 on the long side; lower is better
    worst_second_jitter: float | None  # the same, in the second that has most
    worst_second_start_s: float | None  # from the first frame
    worst_second_frame: int | None  # the same moment, zero-based
    stability: float | None  # the smaller of the next two; higher is better
    stability_translation: float | None
    stability_rotation: float | None
    reference_jitter: float | None  # of the reference frames that were compared
    cropping: float | None  # this and the next two need a reference; 1 means unchanged
    distortion: float | None
    sharpness: float | None
    unmatched_frames: tuple[int, ...]  # zero-based; could not be matched to the frame before
    unmatched_reference_frames: tuple[int, ...]  # could not be matched to their reference frame
    notes: tuple[str, ...]
    path: NDArray[np.float64] = field(repr=False, compare=False)
    """(frames, 4): seconds, then the picture's accumulated x, y (pixels) and rotation (degrees); NaN if unmatched."""

    @property
    def verdict(self) -> str:
        """The scores in plain words, such as "96% less shake, 2% cropped"."""
        return verdict(self.jitter, self.reference_jitter, self.cropping)

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the path, ready for JSON."""
        stored = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "path"}
        return {"verdict": self.verdict, **stored}


def gather(pairs: Iterable[Pair]) -> Scores:
    """Score a video given as its frames, each beside its reference frame if it has one."""
    steps, reference_steps, changes, longer_reference = _measured(pairs)
    if not steps:
        raise InputError("there are no frames to score")
    moves = np.array([step.move for step in steps])
    paths = stretches(moves)
    stable = stability(paths)
    jitter, worst = _jitter(steps), worst_second(steps)
    lost = tuple((np.flatnonzero(np.isnan(moves[1:, 0])) + 1).tolist())
    path = np.column_stack([[step.time_s - steps[0].time_s for step in steps], np.concatenate(paths)])
    path[list(lost), 1:] = np.nan
    found = [change for change in changes.values() if change]
    foreign = tuple(index for index, change in changes.items() if not change)
    slower_reference = len(reference_steps) < SAME_RATE_SHARE * len(changes)
    notes = (
        (lost, f"could not be matched to the frame before (a cut, blur or no texture): {_listed(lost, len(steps))}"),
        (jitter is None, "no jitter: it needs 3 matched frames in a row"),
        (stable is None, f"no stability: it needs {MIN_STRETCH_FRAMES} matched frames in a row"),
        (foreign, f"could not be matched to the reference: {_listed(foreign, len(changes))}"),
        (0 < len(changes) < len(steps), f"the reference is shorter: only {len(changes)} frames were compared"),
        (longer_reference, "the reference is longer: its end was not compared"),
        (slower_reference, "the reference has a lower frame rate: its jitter was not compared"),
    )
    return Scores(
        frames=len(steps),
        jitter=jitter,
        worst_second_jitter=worst[1] if worst else None,
        worst_second_start_s=steps[worst[0]].time_s - steps[0].time_s if worst else None,
        worst_second_frame=worst[0] if worst else None,
        stability=min(stable) if stable else None,
        stability_translation=stable[0] if stable else None,
        stability_rotation=stable[1] if stable else None,
        reference_jitter=_jitter(reference_steps) if found and not slower_reference else None,
        cropping=_mean([change.cropping for change in found]),
        distortion=min((change.distortion for change in found), default=None),
        sharpness=_mean([change.sharpness for change in found]),
        unmatched_frames=lost,
        unmatched_reference_frames=foreign,
        notes=tuple(note for applies, note in notes if applies),
        path=path,
    )


def _measured(pairs: Iterable[Pair]) -> tuple[list[Step], list[Step], dict[int, Change | None], bool]:
    """Return the video's steps, the reference's, each paired frame's change, and whether the reference is longer."""
    waiting: deque[Pair] = deque()
    steps: list[Step] = []
    changes: dict[int, Change | None] = {}

    def frames() -> Iterator[PreparedFrame]:
        for pair in pairs:
            waiting.append(pair)
            if pair[0] is None:
                return
            yield pair[0]

    def compared_references() -> Iterator[PreparedFrame]:
        comparison, last = Comparison(), None
        for index, (step, points) in enumerate(ahead(measure_steps(frames()), depth=2)):
            frame, reference = waiting.popleft()
            steps.append(step)
            if frame and reference:
                changes[index] = comparison.measure(frame, reference, points)
                if reference is not last:
                    yield (last := reference)

    reference_steps = [step for step, _ in measure_steps(compared_references())]
    return steps, reference_steps, changes, bool(waiting)


def _jitter(steps: list[Step]) -> float | None:
    return _mean([step.acceleration_px for step in steps])


def _mean(values: list[float]) -> float | None:
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else None


def _listed(indices: tuple[int, ...], total: int) -> str:
    """Spell out frame numbers, as in `4 of 90 frames (7, 30-32)`."""
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1) if indices else []
    names = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return (
        f"{len(indices)} of {total} frames ({', '.join(names[:LISTED_RANGES])}{', ...' * (len(names) > LISTED_RANGES)})"
    )
