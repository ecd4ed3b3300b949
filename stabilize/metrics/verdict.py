"""Scores in plain words, such as "96% less shake, 2% cropped"."""

from math import inf

NOISE_PX = 0.05  # jitter, or a change of it, below this is the tracker's own error
SAME_SHARE = 0.03  # encoding a clip again changes its jitter by up to about this much
GRADES_PX = {"steady": 0.5, "slightly shaky": 1.5, "shaky": 5.0, "very shaky": inf}  # each up to this jitter


def verdict(jitter: float | None, reference_jitter: float | None = None, cropping: float | None = None) -> str:
    """Say how much shake went and at what cost; or, with nothing to compare with, how shaky the video is."""
    if jitter is None:
        shake = "the shake could not be measured"
    elif reference_jitter is None:
        shake = next(grade for grade, most_px in GRADES_PX.items() if jitter < most_px)
    else:
        shake = shake_change(jitter, reference_jitter) or "no change in shake"
    if cropping is None:
        return shake
    percent = round(100 * (1 - cropping))
    return f"{shake}, {percent}% cropped" if percent else f"{shake}, not cropped"


def shake_change(jitter: float, before: float) -> str | None:
    """Say how much more or less shake there is than before, or return None if no difference can be told."""
    if abs(jitter - before) < max(NOISE_PX, SAME_SHARE * before):
        return None
    if jitter < before:
        return f"{min(1 - jitter / before, 0.99):.0%} less shake"
    if before < NOISE_PX:  # A percentage of nothing would mean nothing.
        return f"{jitter - before:.2f} px more shake"
    return f"{jitter / before - 1:.0%} more shake"
