"""`stabilize synth`: generated scenes as files. The same seed and settings give the same pictures."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, get_args

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stabilize.core.files import StrPath, whole_folder
from stabilize.core.progress import Progress, counted, silent
from stabilize.core.threads import CORES, mapped
from stabilize.errors import OptionError, OutputError
from stabilize.methods.dgp import pair_folder
from stabilize.methods.dgp.pair_folder import LOSSLESS, TWIN_FILES, Pair
from stabilize.networks.frozen import load_module
from stabilize.options import check_range
from stabilize.training.refiner import pairs
from stabilize.training.scenes import rgbd_sequences
from stabilize.training.scenes.layers import Style, draw
from stabilize.training.scenes.photos import load_photos, photos_in
from stabilize.video import write_rgb

SceneKind = Literal["shaky", "refiner", "rgbd"]

FPS = 30
SIZES = {"shaky": (640, 360), "refiner": (192, 192), "rgbd": (320, 240)}
FRAMES = {"shaky": 60, "refiner": 1, "rgbd": 24}
SIDES_PX = (32, 4096)
MOST_SCENES, MOST_FRAMES, MOST_SEED = 100_000, 100_000, 2**32 - 1
SHAKE = (0.004, 0.012)  # RMS, as a share of the long side
PHOTO_PX = (512, 1280)  # the least and the most side of the tiles that scenes are cut from
FRAMES_AT_ONCE = min(CORES, 4)
PATH_FILE = "path.csv"
PATH_AXES = ("x_px", "y_px", "roll_rad", "log_view")


def synthesize(
    output: StrPath,
    photos: StrPath | None = None,
    *,
    kind: SceneKind = "shaky",
    count: int = 4,
    frames: int | None = None,
    size: tuple[int, int] | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Path]:
    """Write `count` scenes of `size` (width, height) under `output`, a folder each, and return the folders.

    They are cut from the photos under `photos`, or else from painted pictures.
    """
    if kind not in get_args(SceneKind):
        raise OptionError(f"kind is {kind!r}; choose from {', '.join(get_args(SceneKind))}")
    if kind == "refiner" and frames is not None:
        raise OptionError("a refiner pair is one frame and its neighbours; --frames is for the other kinds")
    folder, size, frames = Path(output), size or SIZES[kind], FRAMES[kind] if frames is None else frames
    source = None if photos is None else Path(photos)
    check_range("count", count, 1, MOST_SCENES)
    check_range("frames", frames, 1, MOST_FRAMES)
    check_range("seed", seed, 0, MOST_SEED)
    for name, side in zip(("width", "height"), size, strict=True):
        check_range(name, side, *SIDES_PX)
    places = [folder / f"{kind}-{index:04}" for index in range(count)]
    if not overwrite and (present := next((place for place in places if place.exists()), None)):
        raise OutputError(f"{present} exists; pass --overwrite to replace it")
    if kind == "rgbd":
        return rgbd_sequences.write(
            folder,
            photos=source,
            count=count,
            frames=frames,
            size=size,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )

    pair_folder.recovered(folder)  # so that a manifest that cannot be added to is refused before the work
    tiles = load_photos(source, side=int(np.clip(max(size), *PHOTO_PX)), seed=seed)
    inputs = photos_in(source)
    files = TWIN_FILES | {"path": PATH_FILE} if kind == "shaky" else pairs.FILES
    for index, place in enumerate(counted(places, progress, "scenes", count)):
        settings: dict[str, Any] = {"seed": seed, "index": index}
        with whole_folder(place, overwrite=overwrite, inputs=inputs) as temporary, torch.no_grad():
            if kind == "shaky":
                _write_shaky(temporary, tiles, frames, size, seed * MOST_SCENES + index, progress)
            else:
                settings["passes"] = pairs.PASSES[index % len(pairs.PASSES)]
                _write_refiner(temporary, tiles, settings["passes"], size, seed * MOST_SCENES + index)
            pair = Pair(
                name=place.name,
                kind="twins" if kind == "shaky" else "refiner",
                files=files,
                frames=frames,
                width=size[0],
                height=size[1],
                fps=FPS,
                settings=settings,
                source={"generated_from": "photos" if source else "painted pictures"},
            )
            pair_folder.write(temporary, [pair])
        pair_folder.add(folder, [pair.inside(place.name)])
    return places


def _write_shaky(place: Path, tiles: Tensor, frames: int, size: tuple[int, int], seed: int, progress: Progress) -> None:
    style = Style(shake_px=(SHAKE[0] * max(size), SHAKE[1] * max(size)), flaws=0.5)
    scene = draw(tiles, count=1, frames=frames, size=size, seed=seed, style=style)

    def filmed(render: Callable[[slice], Tensor]) -> Iterator[NDArray[np.uint8]]:
        pictures = mapped(lambda t: _levels(render(slice(t, t + 1))[0, 0]), range(frames), workers=FRAMES_AT_ONCE)
        return counted(pictures, progress, "frames", frames)

    with _one_thread_an_operation():
        for role, render in (("unstable", scene.shaky), ("stable", scene.stable)):
            write_rgb(place / TWIN_FILES[role], filmed(render), fps=FPS, encoding=LOSSLESS)
    with (place / PATH_FILE).open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["frame", *(f"{role}_{axis}" for role in TWIN_FILES for axis in PATH_AXES)])
        poses = torch.cat((scene.shaky_path[0], scene.stable_path[0]), 1).tolist()
        table.writerows([frame, *(f"{value:.6f}" for value in pose)] for frame, pose in enumerate(poses))


@contextmanager
def _one_thread_an_operation() -> Iterator[None]:
    """A frame is hundreds of short operations, between which torch's own threads would spin."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _write_refiner(place: Path, tiles: Tensor, passes: int, size: tuple[int, int], seed: int) -> None:
    degraded, truth, neighbours = pairs.make(tiles, load_module(), count=1, size=size, passes=passes, seed=seed)
    for name, picture in zip(pairs.FILES.values(), (degraded[0], truth[0], *neighbours[0]), strict=True):
        (place / name).write_bytes(cv2.imencode(".png", _levels(picture.flip(0)))[1].tobytes())


def _levels(picture: Tensor) -> NDArray[np.uint8]:
    return (picture.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous().numpy()
