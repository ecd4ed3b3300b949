"""The DGP's figures: the sweep over k and m, the refiner's worth, and the cycle's speed.

dgp.py sweep CLIP...                  jitter and sharpness for each k and m
dgp.py refiner PHOTOS [WEIGHTS...]    each refiner on pairs made from photos that it was not trained on
dgp.py speed CLIP...                  milliseconds a frame, without reading or writing
"""

import argparse
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean, geometric_mean
from unittest import mock

from stabilize.core.frames import Frame
from stabilize.core.progress import silent
from stabilize.methods import stabilized
from stabilize.methods.dgp import method as dgp
from stabilize.metrics import Scores, score_arrays
from stabilize.networks import frozen, frozen_refiner
from stabilize.options import Options
from stabilize.video import open_clip

SCHEDULES = ((4, 1), (4, 2), (4, 3), (4, 5), (4, 8), (1, 5), (2, 5), (20, 1))
SWEEP = [*((k, m, "yes") for k, m in SCHEDULES), (4, 5, "no")]
HELD_OUT_PAIRS, HELD_OUT_SEED = 144, 5


class Excerpt:
    """The first frames of an 8-bit video, in memory."""

    def __init__(self, path: Path, count: int) -> None:
        source = open_clip(path)
        self.held = list(islice(source.frames(), count))
        self.layout, self.fps, self.frame_count = source.layout, source.fps, len(self.held)

    def frames(self) -> Iterator[Frame]:
        return iter(self.held)

    def score(self, frames: Iterable[Frame]) -> Scores:
        return score_arrays((f.planes[0] for f in frames), (f.planes[0] for f in self.held), fps=self.fps)


def sweep(clips: list[Excerpt], device: str) -> None:
    refiner = frozen_refiner.load_refiner(device=device)
    inputs = [clip.score(clip.held) for clip in clips]
    print("| k | m | refiner | jitter, times below the input | sharpness | cropping |\n|--:|--:|---|--:|--:|--:|")
    for k, m, label in SWEEP:
        restore = refiner if label == "yes" else lambda stacks: 0 * stacks[:, 0]
        options = Options(method="dgp", k=k, m=m, device=device)
        with mock.patch.object(dgp, "load_refiner", return_value=restore):
            found = [clip.score(stabilized(clip, options, silent)) for clip in clips]
        gain = geometric_mean(before.jitter / after.jitter for before, after in zip(inputs, found, strict=True))
        sharpness, cropping = fmean(s.sharpness for s in found), fmean(s.cropping for s in found)
        print(f"| {k} | {m} | {label} | {gain:.1f} | {sharpness:.3f} | {cropping:.3f} |", flush=True)


def worth(photos: Path, references: list[Path]) -> None:
    import torch

    from stabilize.training.refiner import task as refiner
    from stabilize.training.scenes.photos import load_photos

    network = frozen.load_module()
    pairs = refiner.prepared(network, refiner.generated(load_photos(photos), network, HELD_OUT_PAIRS, HELD_OUT_SEED))
    print("| weights | PSNR (dB) | gain (dB) | edge strength | before |\n|---|--:|--:|--:|--:|")
    for reference in references or [None]:
        with torch.no_grad():
            scores = refiner.validate(frozen_refiner.load_module(reference), pairs).scores
        row = "| {} | {psnr_db:.2f} | {gain_db:.2f} | {edges:.3f} | {edges_before:.3f} |"
        print(row.format(reference or "shipped", **scores))


def speed(clips: list[Excerpt], device: str) -> None:
    for clip in clips:
        for _ in range(2):  # The first run pays for starting the device.
            started = time.perf_counter()
            count = sum(1 for _ in stabilized(clip, Options(method="dgp", device=device), silent))
        print(
            f"{clip.layout.width}x{clip.layout.height}: {1000 * (time.perf_counter() - started) / count:.1f} ms a frame"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("sweep", "refiner", "speed"))
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--frames", type=int, default=120)
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    if given.what == "refiner":
        worth(given.paths[0], given.paths[1:])
    else:
        measure = sweep if given.what == "sweep" else speed
        measure([Excerpt(path, given.frames) for path in given.paths], given.device)


if __name__ == "__main__":
    main()
