"""Scores for stabilized video, measured independently of how `run` estimates motion. `stabilize score` prints them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING

from stabilize.core.files import StrPath
from stabilize.core.progress import Progress, counted, silent
from stabilize.core.threads import ahead
from stabilize.metrics.fidelity import paired_by_time
from stabilize.metrics.prepared import Image, PreparedFrame, prepare, prepared_arrays
from stabilize.metrics.scores import Scores, gather
from stabilize.options import check_range

if TYPE_CHECKING:
    from stabilize.video import Source

__all__ = ["Scores", "score", "score_arrays", "score_clip"]


def score(path: StrPath, reference: StrPath | None = None, *, progress: Progress = silent) -> Scores:
    """Score a video file or a folder of images. `reference` is the footage that it was made from."""
    from stabilize.video import open_clip  # scoring arrays, as training does, needs no decoder

    return score_clip(open_clip(path), None if reference is None else open_clip(reference), progress=progress)


def score_clip(source: Source, original: Source | None = None, *, progress: Progress = silent) -> Scores:
    """Score a clip that is open already, and may be part of a file."""
    frames = counted(_prepared(source), progress, "scoring", source.frame_count)
    # Equal lengths pair in order, since some tools keep every frame but not its time.
    in_order = original is None or (source.frame_count and source.frame_count == original.frame_count)
    scores = gather((zip_longest if in_order else paired_by_time)(frames, _prepared(original) if original else ()))
    losses = {"damaged": source.loss.describe(), "the reference is damaged": original and original.loss.describe()}
    return replace(scores, notes=(*scores.notes, *(f"{what}: {loss}" for what, loss in losses.items() if loss)))


def score_arrays(frames: Iterable[Image], reference: Iterable[Image] | None = None, *, fps: float = 30) -> Scores:
    """Score uint8 pictures, RGB (height, width, 3) or grey (height, width). Reference frames pair in order."""
    check_range("fps", fps, 1e-3)
    originals = () if reference is None else reference
    return gather(zip_longest(prepared_arrays(frames, fps), prepared_arrays(originals, fps)))


def _prepared(source: Source) -> Iterator[PreparedFrame]:
    return ahead((prepare(frame, source.layout, source.signal.upright) for frame in source.frames()), depth=2)
