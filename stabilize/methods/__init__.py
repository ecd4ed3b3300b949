"""The ways to stabilize a clip. Each is a module with the same three steps: measure, plan and render."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from stabilize.core.files import whole_file
from stabilize.core.frames import Clip, Frame, Layout
from stabilize.core.progress import Progress, counted
from stabilize.core.threads import ahead
from stabilize.errors import OptionError
from stabilize.motion.analysis import Analysis, Noted, write_analysis
from stabilize.motion.marks import marked, within
from stabilize.motion.record import Motion
from stabilize.options import Options, Size
from stabilize.path.plan import Plan
from stabilize.render.size import Scaled
from stabilize.video.bars import Box, Inset, find_picture
from stabilize.video.sharing import shared

MODULES = {"guided": "guided", "blind": "blind.method", "dgp": "dgp.method"}
MOTIONS_AHEAD = 60  # so that measuring goes on while a window is planned

OnPlan = Callable[[int, Plan, Box], None]
"""Gets each frame's number and plan, and the part of the frame that the plan is for."""


class Method(Protocol):
    """What the module of a method holds."""

    def measured_with(self, options: Options) -> dict[str, str]:
        """Check the options, and return all in them that the motions depend on."""

    def measure(self, clip: Clip, options: Options, *, anchored: bool) -> Iterator[Motion]:
        """Yield each frame's motion; if `anchored`, with what a locked path needs too."""

    def plan(self, motions: Iterable[Motion], layout: Layout, fps: float, options: Options) -> Iterator[Plan]:
        """Yield each frame's plan."""

    def render(self, clip: Clip, plans: Iterable[Plan], options: Options, progress: Progress) -> Iterator[Frame]:
        """Yield the stabilized frames."""


def stabilized(
    clip: Clip, options: Options, progress: Progress, on_plan: OnPlan | None = None, analysis: Analysis | None = None
) -> Iterator[Frame]:
    """Yield one stabilized frame for each of the clip's. Without an analysis, the three steps run side by side.

    Here and below, the options are those that `motion.marks.as_stored` gives.
    """
    method = _chosen(options, analysis, marked(options))
    if analysis:
        clip = analysis.checked(clip)
        picture = Inset(clip, analysis.box)
        motions = counted(analysis.motions(), progress, "planning", analysis.frames)
    else:
        clip = shared(clip)
        picture = Inset(clip, find_picture(clip, progress))
        motions = _measured(
            method, picture, within(options, clip.layout, picture.box), progress, anchored=options.path == "lock"
        )

    def plans() -> Iterator[Plan]:
        for number, plan in enumerate(method.plan(motions, picture.layout, clip.fps, options)):
            if on_plan:
                on_plan(number, plan, picture.box)
            yield plan

    if options.size is None:
        return picture.restored(lambda inset: method.render(inset, plans(), options, progress))
    scaled = Scaled(clip, options.size)
    window = scaled.inset(picture.box)
    inner = replace(options, size=Size(window.layout.width, window.layout.height))
    frames = picture.restored(
        lambda inset: method.render(inset, plans(), inner, progress),
        lambda rendered, whole: window.pasted(rendered, scaled.frame(whole)),
    )
    return scaled.cut(frames)


def analysed(clip: Clip, options: Options, progress: Progress, path: Path, *, overwrite: bool = False) -> Analysis:
    """Measure a clip into a file, with all that any path may need."""
    method, noted = _chosen(options), Noted(clip)
    with whole_file(path, overwrite=overwrite) as temporary:
        picture = Inset(noted, find_picture(clip, progress))
        motions = _measured(method, picture, within(options, clip.layout, picture.box), progress, anchored=True)
        write_analysis(temporary, noted, picture.box, motions, method.measured_with(options) | marked(options))
    return Analysis(path)


def planned(analysis: Analysis, options: Options) -> Iterator[Plan]:
    """Yield the plans that `stabilized` would render."""
    # Without the clip, a box cannot be placed; `stabilized` checks that it is the one that was measured.
    given = {"follow": options.follow, "ignore": options.ignore}
    marks = {name: (analysis.measured_with.get(name) or "given") if mark else "" for name, mark in given.items()}
    method = _chosen(options, analysis, marks)
    return method.plan(analysis.motions(), analysis.box.of(analysis.layout), analysis.fps, options)


def _chosen(options: Options, analysis: Analysis | None = None, marks: dict[str, str] | None = None) -> Method:
    method = cast(Method, import_module(f"stabilize.methods.{MODULES[options.method]}"))
    for name, value in (method.measured_with(options) | (marks or {})).items():
        if analysis and analysis.measured_with.get(name, "") != value:
            raise OptionError(f"{analysis.path} was measured with another --{name}; give the analysis another name")
    return method


def _measured(method: Method, clip: Clip, options: Options, progress: Progress, *, anchored: bool) -> Iterator[Motion]:
    motions = method.measure(clip, options, anchored=anchored)
    progress("measuring", 0, clip.frame_count)  # The first frame can take long, while kernels compile.
    return ahead(counted(motions, progress, "measuring", clip.frame_count), MOTIONS_AHEAD)
