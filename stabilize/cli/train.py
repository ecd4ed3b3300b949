"""`stabilize train`: the three stages of the stabilizer and of the deblurrer, the refiner and the aligner."""

import json
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from stabilize.cli.console import printable, progress_bars, say
from stabilize.errors import OptionError
from stabilize.options import Device

TASK_MODULES = {
    "stabilizer": "stabilizer.stages",
    "refiner": "refiner.task",
    "deblurrer": "deblurrer.stages",
    "aligner": "aligner.task",
}
STABILIZER, TUNING = "Stabilizer", "Tuning"


def command(
    stage: Annotated[int, Option(help="1: reconstruction. 2: sharpness. 3: motion, on clips.", metavar="1|2|3")] = 1,
    model: Annotated[
        Literal["stabilizer", "refiner", "deblurrer", "aligner"], Option(help="What to train.")
    ] = "stabilizer",
    data: Annotated[
        Path | None, Option(help="Training data. Default: pairs/ if it exists, else generated scenes.")
    ] = None,
    photos: Annotated[Path | None, Option(help="Photos to build generated scenes from.")] = None,
    steps: Annotated[
        int | None, Option(help="A higher number extends a run. Default: under an hour on two cores.")
    ] = None,
    output: Annotated[Path, Option("--output", "-o", help="Gets stageN/, deblurrerN/, refiner/ or aligner/.")] = Path(
        "runs"
    ),
    overwrite: Annotated[
        bool, Option("--overwrite", help="Start again, replacing the files of the run there.")
    ] = False,
    device: Annotated[Device, Option(help="Where to train.")] = "auto",
    arch: Annotated[
        Literal["warp", "synthesis"] | None,
        Option(help="Ours, or the paper's ResNet. Default: the previous stage's.", rich_help_panel=STABILIZER),
    ] = None,
    stable: Annotated[
        Path | None, Option(help="Real stable footage for stage 3, such as DeepStab.", rich_help_panel=STABILIZER)
    ] = None,
    backbone: Annotated[
        str | None,
        Option(help="Hub id or file of a ResNet-18 or VGG-19.", metavar="HUB_ID", rich_help_panel=TUNING),
    ] = None,
    video_backbone: Annotated[
        Path | None, Option(help="A Kinetics r3d_18 file for the motion loss.", rich_help_panel=STABILIZER)
    ] = None,
    init: Annotated[
        str | None, Option(help="Weights to start from, or none.", metavar="REF", rich_help_panel=TUNING)
    ] = None,
    minutes: Annotated[float | None, Option(help="Cut the steps to fit this time.", rich_help_panel=TUNING)] = None,
    batch: Annotated[int | None, Option(help="Samples a step, for each process.", rich_help_panel=TUNING)] = None,
    rate: Annotated[float | None, Option(help="Peak learning rate.", rich_help_panel=TUNING)] = None,
    seed: Annotated[int, Option(help="The same seed gives the same run.", rich_help_panel=TUNING)] = 0,
    settings: Annotated[
        list[str] | None,
        Option("--set", help="A size or a loss weight; repeatable.", metavar="NAME=VALUE", rich_help_panel=TUNING),
    ] = None,
) -> None:
    """Train a network. The same command again resumes it."""
    from stabilize.training import processes
    from stabilize.training.loop import train
    from stabilize.training.task import Config

    if model != "stabilizer" and (arch or stable or video_backbone):
        raise OptionError(f"--arch, --stable and --video-backbone are for the stabilizer, not the {model}")
    if model in ("refiner", "aligner") and (stage != 1 or backbone):
        raise OptionError(f"--stage and --backbone are for the stabilizer and the deblurrer, not the {model}")
    with processes.joined(device) as torch_device, progress_bars() as progress:
        config = Config(
            model=model,
            stage=stage,
            arch=arch,
            data=data,
            stable=stable,
            photos=photos,
            backbone=backbone,
            video_backbone=video_backbone,
            init=init,
            steps=steps,
            minutes=minutes,
            batch=batch,
            rate=rate,
            seed=seed,
            device=torch_device,
            output=output,
            overwrite=overwrite,
            settings=dict(map(_setting, settings or [])),
            progress=progress,
            say=say,
        )
        task = import_module(f"stabilize.training.{TASK_MODULES[model]}").task
        folder = train(task, config)
        if processes.rank() == 0:
            print(printable(folder))


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise OptionError(f"--set {text} is not of the form NAME=VALUE")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
