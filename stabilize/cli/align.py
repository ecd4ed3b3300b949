"""`stabilize align`: the motion between two RGB-D views, along a TUM sequence, or between two plain images."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from stabilize.alignment.settings import WORKING_SIZE_PX, Method, Settings, Start
from stabilize.cli.console import print_json, progress_bars, say
from stabilize.cli.score import check_chart
from stabilize.core.files import check_output
from stabilize.errors import InputError, OptionError
from stabilize.motion.warp_models import Model

if TYPE_CHECKING:
    from stabilize.alignment.result import Alignment
    from stabilize.alignment.rgbd.sequence import SequenceResult

FORMS = {4: "an RGB-D pair", 1: "a sequence", 2: "two plain images"}
SOLVER = "Solver"

Drawn = tuple[Any, ...]
"""What the figure of a form is drawn from."""


def command(
    inputs: Annotated[list[Path], Argument(metavar="RGB DEPTH RGB DEPTH | SEQUENCE_DIR | IMAGE IMAGE")],
    camera: Annotated[str | None, Option(help="Intrinsics, in pixels.", metavar="FX,FY,CX,CY")] = None,
    depth_scale: Annotated[
        float | None, Option(help="The stored value of one metre: 1000 for millimetres, 5000 for TUM.", metavar="N")
    ] = None,
    mask: Annotated[
        Path | None, Option(help="Follow one object: its mask in the first view, or a sequence's list of masks.")
    ] = None,
    gap: Annotated[int | None, Option(help="Frames between a sequence's pairs. Default: 1.", metavar="N")] = None,
    output: Annotated[
        Path | None, Option("--output", "--trajectory", "-o", help="Write a sequence's TUM trajectory here.")
    ] = None,
    warp: Annotated[Model | None, Option(help="For plain images. Default: homography.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the result to this PNG, SVG or PDF file.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the trajectory or the plot.")] = False,
    method: Annotated[Method, Option(help="The algorithm.", rich_help_panel=SOLVER)] = "robust",
    start: Annotated[Start, Option(help="Search widely, or start at rest.", rich_help_panel=SOLVER)] = "search",
    depth_term: Annotated[bool, Option(help="Add point-to-plane distances.", rich_help_panel=SOLVER)] = True,
    size: Annotated[
        int | None, Option(help=f"Longer side to work at. Default: {WORKING_SIZE_PX}.", rich_help_panel=SOLVER)
    ] = None,
    modules: Annotated[str | None, Option(help="Learned modules to keep, such as A+B.", rich_help_panel=SOLVER)] = None,
    weights: Annotated[
        str | None, Option(help="Learned weights: a folder or hf://OWNER/REPO.", metavar="REF", rich_help_panel=SOLVER)
    ] = None,
) -> None:
    """Find the motion between RGB-D views or plain images."""
    _check_form(
        inputs,
        {
            (4, 1): {"camera": camera, "depth-scale": depth_scale, "mask": mask, "size": size},
            (1,): {"gap": gap, "output": output},
            (2,): {"warp": warp},
        },
    )
    size = WORKING_SIZE_PX if size is None else size
    settings = Settings(method=method, start=start, depth_term=depth_term, size=size, modules=modules, weights=weights)
    lens = None if camera is None else _numbers(camera)
    if output or plot:
        _check_outputs(_files_read(inputs, lens, depth_scale, mask, settings), output, plot, overwrite)
    if len(inputs) == 1:
        options = {"gap": 1 if gap is None else gap, "camera": lens, "depth_scale": depth_scale, "masks": mask}
        found = _sequence(inputs[0], options | asdict(settings), output, overwrite, as_json)
    elif len(inputs) == 2:
        found = _images(inputs, warp or "homography", settings, as_json)
    else:
        found = _pair(inputs, lens, depth_scale, mask, settings, as_json)
    if plot:
        from stabilize.alignment.plot import image_figure, rgbd_figure, sequence_figure
        from stabilize.metrics.plot import save_chart

        draw: Any = {1: sequence_figure, 2: image_figure, 4: rgbd_figure}[len(inputs)]
        save_chart(draw(*found), plot, overwrite=overwrite)


def _pair(
    inputs: list[Path], camera: object, depth_scale: float | None, mask: Path | None, settings: Settings, as_json: bool
) -> Drawn:
    from stabilize.alignment.api import pair_of_views
    from stabilize.alignment.rgbd.pair import align_pyramids
    from stabilize.alignment.rgbd.surface import pyramid

    first, second = pair_of_views(inputs, camera, depth_scale, mask, settings.size)
    result = align_pyramids(pyramid(first), pyramid(second), settings)
    _print_pair(result, as_json)
    return first, second, result, settings


def _images(inputs: list[Path], warp: Model, settings: Settings, as_json: bool) -> Drawn:
    from stabilize.alignment.images import align_images, pair_of_pictures

    first, second = pair_of_pictures(*inputs)
    result = align_images(first, second, warp=warp, method=settings.method, start=settings.start)
    _print_pair(result, as_json)
    return first, second, result, settings


def _sequence(folder: Path, options: dict[str, Any], trajectory: Path | None, overwrite: bool, as_json: bool) -> Drawn:
    from stabilize.alignment.rgbd.sequence import align_sequence

    with progress_bars() as progress:
        result = align_sequence(folder, progress=progress, **options)
    if trajectory:
        result.write_trajectory(trajectory, overwrite=overwrite)
    _print_sequence(result, as_json, trajectory)
    return (result,)


def _check_form(inputs: list[Path], options: dict[tuple[int, ...], dict[str, object]]) -> None:
    """Refuse inputs that make none of the three forms, and options that their form would ignore."""
    if len(inputs) not in FORMS or (len(inputs) == 1 and inputs[0].is_file()):
        raise OptionError("give RGB DEPTH RGB DEPTH, or one sequence's folder, or two images")
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist")
    for forms, group in options.items():
        for name, value in group.items():
            if value is not None and len(inputs) not in forms:
                raise OptionError(
                    f"--{name} is for {' or '.join(map(FORMS.__getitem__, forms))}, not {FORMS[len(inputs)]}"
                )


def _files_read(
    inputs: list[Path], camera: list[float] | None, depth_scale: float | None, mask: Path | None, settings: Settings
) -> list[Path]:
    """Return every file that the command reads: of a sequence, its lists and all that they name."""
    from stabilize.alignment.rgbd.recording import Recording
    from stabilize.networks import store

    files = [*inputs, mask] if mask else [*inputs]
    if len(inputs) == 1:
        files += Recording(inputs[0], camera=camera, depth_scale=depth_scale, masks=mask).files
    if settings.method == "learned":
        files.append(store.locate(settings.weights, "aligner"))
    return files


def _check_outputs(sources: list[Path], trajectory: Path | None, plot: Path | None, overwrite: bool) -> None:
    """Refuse, before the work, outputs that would replace an input, or anything else unasked."""
    if trajectory:
        check_output(trajectory, overwrite=overwrite, inputs=sources)
    if plot:
        check_chart(plot, overwrite, sources)
    if trajectory and plot and trajectory.resolve() == plot.resolve():
        raise OptionError(f"the trajectory and the plot are both {plot}")


def _numbers(camera: str) -> list[float]:
    try:
        fx, fy, cx, cy = map(float, re.split(r"[,;\s]+", camera.strip()))
    except ValueError:
        raise OptionError(f"--camera is {camera!r}; it must be four numbers, FX,FY,CX,CY") from None
    return [fx, fy, cx, cy]


def _print_pair(result: Alignment, as_json: bool) -> None:
    if as_json:
        print_json([{**result.to_dict(), "convention": result.convention}])
    else:
        print(f"transform T: {result.convention}")
        for row in result.transform:
            print("".join(f"{value:16.9f}" for value in row))
        print(f"converged: {'yes' if result.converged else 'no'} (confidence {result.confidence:.2f})")
    if not result.converged:
        say(f"not converged: {result.doubt}")


def _print_sequence(result: SequenceResult, as_json: bool, trajectory: Path | None) -> None:
    doubted = [pair for pair in result.pairs if not pair.alignment.converged]
    if as_json:
        print_json([result.to_dict()])
    else:
        if not trajectory:
            _print_rows(result)
        print(f"{len(result.pairs)} pairs at gap {result.gap}, {len(result.pairs) - len(doubted)} converged")
        print(f"depth scale: {result.depth_scale:g}")
        if summary := result.summary():
            _print_errors(summary)
        say(f"wrote {trajectory}" if trajectory else "--json gives each transform, and -o FILE writes the trajectory")
    if doubted:
        say(f"{len(doubted)} not converged; the first, from frame {doubted[0].first}: {doubted[0].alignment.doubt}")


def _print_rows(result: SequenceResult) -> None:
    import numpy as np

    from stabilize.alignment.rgbd.rigid import pose_error

    print("first  second  moved cm  turned deg  confidence  converged")
    for pair in result.pairs:
        found = pair.alignment
        metres, degrees = pose_error(found.transform, np.eye(4))
        figures = f"{100 * metres:10.2f}{degrees:12.2f}{found.confidence:12.2f}"
        print(f"{pair.first:5}{pair.second:8}{figures}  {'yes' if found.converged else 'no'}")


def _print_errors(summary: dict[str, Any]) -> None:
    print(f"against the ground truth, on {summary['pairs']} pairs:")
    for name, label in (
        ("translation_cm", "translation error"),
        ("rotation_deg", "rotation error"),
        ("epe_cm", "3D EPE"),
    ):
        if figures := summary.get(name):
            unit = name.rpartition("_")[2]
            print(f"  {label}: mean {figures['mean']:.2f} {unit}, median {figures['median']:.2f} {unit}")
    print(
        f"  within 5 cm and 5 degrees: {summary['success']:.1%}; wrong yet converged: {summary['wrong_but_converged']}"
    )
