"""`stabilize.align_sequence`: every pair of a TUM-layout folder, its trajectory and, given the truth, its errors."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from stabilize.alignment.result import RIGID_CONVENTION, Alignment
from stabilize.alignment.rgbd import tum
from stabilize.alignment.rgbd.pair import align_pyramids
from stabilize.alignment.rgbd.recording import Recording
from stabilize.alignment.rgbd.rigid import between, end_point_error, pose_error
from stabilize.alignment.rgbd.surface import Surface, pyramid
from stabilize.alignment.settings import Settings
from stabilize.alignment.views import NoDepthError, RgbdFrame
from stabilize.core.files import StrPath, check_apart, whole_file
from stabilize.core.progress import Progress, counted, silent
from stabilize.core.threads import mapped
from stabilize.errors import InputError
from stabilize.options import check_range

RIGHT_CM, RIGHT_DEG = 5.0, 5.0  # a pair within both is a success

Loaded = list[Surface] | NoDepthError


@dataclass(frozen=True)
class Errors:
    """How far a transform is from the truth."""

    translation_cm: float
    rotation_deg: float
    epe_cm: float | None  # 3D end-point error; None if the first frame has no depth

    @classmethod
    def of(cls, transform: tum.Transform, truth: tum.Transform, first: RgbdFrame | None) -> Errors:
        """Measure a transform that starts at the view `first`."""
        metres, degrees = pose_error(transform, truth)
        epe_cm = 100 * float(end_point_error(transform, truth, first.followed_depth, first.camera)) if first else None
        return cls(100 * float(metres), float(degrees), epe_cm)

    @property
    def right(self) -> bool:
        """Whether it counts as a success."""
        return self.translation_cm < RIGHT_CM and self.rotation_deg < RIGHT_DEG


@dataclass(frozen=True)
class SequencePair:
    """Two frames, counted from zero in `rgb.txt`, and how they align."""

    first: int
    second: int
    alignment: Alignment
    errors: Errors | None


@dataclass(frozen=True)
class SequenceResult:
    """The pairs of a sequence, and the trajectory that they chain into."""

    gap: int
    depth_scale: float
    pairs: list[SequencePair]
    trajectory: list[tuple[float, tum.Transform]]  # seconds, and camera to world; the first camera is the world
    inputs: list[Path] = field(repr=False)  # the files of the sequence

    def summary(self) -> dict[str, Any] | None:
        """Return the errors over all pairs that have a truth, converged or not."""
        known = [(pair.errors, pair.alignment.converged) for pair in self.pairs if pair.errors]
        if not known:
            return None
        summary: dict[str, Any] = {"pairs": len(known)}
        for name in asdict(known[0][0]):
            if values := [value for errors, _ in known if (value := getattr(errors, name)) is not None]:
                summary[name] = {"mean": float(np.mean(values)), "median": float(np.median(values))}
        summary["success"] = sum(errors.right for errors, _ in known) / len(known)
        summary["wrong_but_converged"] = sum(bool(converged) and not errors.right for errors, converged in known)
        return summary

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON's types."""
        pairs = [
            {"first": pair.first, "second": pair.second, **pair.alignment.to_dict()}
            | ({"errors": asdict(pair.errors)} if pair.errors else {})
            for pair in self.pairs
        ]
        head = {"convention": RIGID_CONVENTION, "gap": self.gap, "depth_scale": self.depth_scale}
        return {**head, "pairs": pairs, "errors": self.summary()}

    def write_trajectory(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the trajectory in the TUM format, but never over a file of the sequence."""
        check_apart(Path(path), self.inputs)
        with whole_file(path, overwrite=overwrite) as temporary:
            times_s, poses = zip(*self.trajectory, strict=True)
            temporary.write_text(tum.trajectory_text(times_s, poses))


def align_sequence(
    folder: StrPath,
    *,
    gap: int = 1,
    camera: Sequence[float] | None = None,
    depth_scale: float | None = None,
    masks: StrPath | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> SequenceResult:
    """Align each frame with the one `gap` later. `masks` lists a mask for each frame, as `depth.txt` lists depths.

    Every pair stands alone: no other frame and no truth has a part in its estimate. A pair in which a frame has no
    depth gets the identity and is not converged.
    """
    chosen = Settings(**settings)
    check_range("gap", gap, 1)
    recording = Recording(Path(folder), camera=camera, depth_scale=depth_scale, masks=Path(masks) if masks else None)
    if len(recording) <= gap:
        raise InputError(f"{folder} has {len(recording)} frames, too few for a gap of {gap}")
    poses = recording.true_poses()

    def load(index: int) -> Loaded:
        try:
            return pyramid(recording.view(index, chosen.size))
        except NoDepthError as error:
            return error.with_traceback(None)

    waiting: dict[int, Loaded] = {}
    pairs: list[SequencePair] = []
    chain = _Chain(chosen)
    frames = counted(mapped(load, range(len(recording)), workers=1), progress, "aligning", len(recording))
    for index, frame in enumerate(frames):
        if index + gap < len(recording):
            waiting[index] = frame
        earlier = waiting.pop(index - gap, None)
        if earlier is not None:
            alignment, errors = _aligned(earlier, frame, chosen), None
            if poses[index - gap] is not None and poses[index] is not None:
                view = earlier[0].view if isinstance(earlier, list) else None
                errors = Errors.of(alignment.transform, between(poses[index - gap], poses[index]), view)
            pairs.append(SequencePair(index - gap, index, alignment, errors))
        if index % gap == 0 and isinstance(frame, list):
            chain.add(
                float(recording.times_s[index]), frame, pairs[-1].alignment if isinstance(earlier, list) else None
            )
    if not chain.poses:
        raise InputError(f"{folder} cannot be aligned: {pairs[0].alignment.doubt}")
    return SequenceResult(
        gap, recording.depth_scale or 1.0, pairs, chain.poses, [path.absolute() for path in recording.files]
    )


class _Chain:
    """The poses of frames 0, gap, 2 gap and so on. It steps over those that have no depth."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.poses: list[tuple[float, tum.Transform]] = []
        self.last: list[Surface] = []

    def add(self, time_s: float, frame: list[Surface], from_last: Alignment | None) -> None:
        pose = np.eye(4)
        if self.poses:
            from_last = from_last or align_pyramids(self.last, frame, self.settings)
            pose = self.poses[-1][1] @ np.linalg.inv(from_last.transform)
        self.poses.append((time_s, pose))
        self.last = frame


def _aligned(first: Loaded, second: Loaded, settings: Settings) -> Alignment:
    """Return a pair's alignment, already judged, so that it keeps no frame in memory."""
    if isinstance(first, list) and isinstance(second, list):
        found = align_pyramids(first, second, settings)
        transform, verdict = found.transform, (found.confidence, found.doubt)
    else:
        transform, verdict = np.eye(4), (0.0, str(second if isinstance(first, list) else first))
    return Alignment(transform, lambda: verdict)
