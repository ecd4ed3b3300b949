"""What `stabilize run` says at the end of a clip."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stabilize.api.report import Trouble
    from stabilize.api.run import Result

MOST_TIMES = 4  # named for each reason
ADVICE = {
    "lost track": "the picture is blurred, blank or covered there; trim it with --start and --end, or cut around it",
    "lost subject": "the scene is steadied instead; try another box, or begin later with --start",
    "left alone": "correcting would have added shake; try --ignore on what moves, or --follow on the subject",
    "no shake": "it is left as it was; --path cinema or --path lock steadies it all the same",
    "lock let go": "the camera moved too far to hold one view; try a larger --max-zoom, or --path cinema",
    "corrected less": "the shake went beyond the borders; try more zoom (--max-zoom or --zoom)",
}


def report_lines(result: Result) -> Iterator[str]:
    """Yield what was written, what was done to the picture, and a line for each kind of trouble."""
    picture = f"{result.width}x{result.height} {result.codec}"
    yield f"{result.output}: stabilized {_counted(result.frames, 'frame')} of {picture} in {result.seconds:.1f} s"
    shake = "" if result.shake_removed is None else f"about {max(result.shake_removed, 0):.0%} less shake, "
    lens = max(shot.lens_degrees or 0 for shot in result.shots) if result.shots else 0
    found = f", a fisheye of {lens:g} degrees" * bool(lens) + ", a rolling shutter" * any(
        s.readout for s in result.shots
    )
    yield f"  {shake}{result.view_kept:.0%} of the view kept, {_counted(len(result.shots), 'shot')}{found}"
    for reason, advice in ADVICE.items():
        if stretches := [one for one in result.trouble if one.reason == reason]:
            yield f"  {reason} at {_times(stretches)}: {advice}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _times(stretches: Sequence[Trouble]) -> str:
    """Name the longest few, in their order."""
    longest = sorted(stretches, key=lambda one: one.start_s - one.end_s)[:MOST_TIMES]
    named = ", ".join(f"{_clock(one.start_s)}-{_clock(one.end_s)}" for one in stretches if one in longest)
    return named + f" and {len(stretches) - len(longest)} more" * (len(stretches) > len(longest))


def _clock(time_s: float) -> str:
    minutes, tenths = divmod(round(max(time_s, 0) * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"
