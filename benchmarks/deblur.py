"""Blur steady clips with a simulated shake, and restore them: the tables of `docs/deblur.md`.

python benchmarks/deblur.py CLIP... [--weights REF...] [--width 640] [--seed 0] [--rivals]
"""

import argparse
import time
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter

from stabilize.core.frames import Frame, Layout
from stabilize.methods import guided
from stabilize.networks import frozen_deblurrer, store
from stabilize.networks.deblurrer_cells import BANDS
from stabilize.networks.frozen_deblurrer import Mixer
from stabilize.options import Options
from stabilize.render.deblur.stream import deblurred
from stabilize.video import open_clip

FRAMES, FPS = 60, 30
SHAKE = 0.012  # of the width, RMS
SHAKE_FRAMES = 1.3  # the sigma by which it is smooth
EXPOSURE, MOMENTS = 0.6, 11  # a share of a frame's time, and the views that it is summed from
OVERSCAN = 1.2
NOISE_LEVELS = 1.5
COLUMNS = ("gain (dB)", "worst frame (dB)", "flicker", "grain", "CPU ms a restored frame")


@dataclass
class Filmed:
    """A shaken clip, with the brightness that each frame would have without blur and noise."""

    layout: Layout
    blurred: list[Frame]
    truths: list[np.ndarray]
    fps = FPS
    frame_count = FRAMES

    def frames(self):
        return iter(self.blurred)


def filmed(path: str, width: int, seed: int) -> Filmed:
    """Film an 8-bit clip again, with a camera that shifts and rolls."""
    source, random = open_clip(path), np.random.default_rng(seed)
    height = round(width * source.layout.height / source.layout.width / 2) * 2
    poses = gaussian_filter(random.normal(size=(FRAMES, 3)), (SHAKE_FRAMES, 0))
    pose_at = make_interp_spline(np.arange(FRAMES), poses / poses.std(0) * SHAKE * np.array([width, width, 40]))

    def seen(world: np.ndarray, moment: float) -> np.ndarray:
        x, y, degrees = pose_at(moment)
        view = cv2.getRotationMatrix2D((world.shape[1] / 2, world.shape[0] / 2), degrees, 1)
        view[:, 2] += x - (world.shape[1] - width) / 2, y - (world.shape[0] - height) / 2
        return cv2.warpAffine(world, view, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)

    clip, grey = Filmed(Layout(width, height), [], []), np.full((height // 2, width // 2), 128, np.uint8)
    for number, frame in enumerate(islice(source.frames(), FRAMES)):
        size = round(OVERSCAN * width), round(OVERSCAN * height)
        world = cv2.resize(np.float32(frame.planes[0]), size, interpolation=cv2.INTER_AREA)
        light = np.mean([seen(world, number + EXPOSURE * part) for part in np.linspace(-0.5, 0.5, MOMENTS)], axis=0)
        luma = np.rint(light + random.normal(0, NOISE_LEVELS, light.shape)).clip(0, 255).astype(np.uint8)
        clip.blurred.append(Frame((luma, grey, grey), number / FPS))
        clip.truths.append(seen(world, number))
    return clip


def classical(
    evidence: np.ndarray, *, power: float, tolerance: float, eagerness: float, least: float = 0
) -> np.ndarray:
    """Weight each band by its strength (Delbracio and Sapiro 2015), less where the blur-matched donor misfits."""
    pooled, noise = gaussian_filter(evidence, (0, 0, 0.8, 0.8)), 1e-5
    own, other = pooled[:1, :BANDS] + noise / BANDS, pooled[:, BANDS : 2 * BANDS] + noise / BANDS
    misfit = pooled[:, 3 * BANDS + 1, None] / (noise + own.mean(1, keepdims=True))
    odds = eagerness * (other / own - least).clip(0, 1e3) ** power * np.exp(-misfit / tolerance) * evidence[:, -1:]
    return np.pad(odds / (1 + odds.sum(0)), ((0, 0), (0, 1), (0, 0), (0, 0)))


def rivals() -> dict[str, Mixer]:
    """Return mixers that have learnt nothing. The classical settings are the best of a search on the test clips."""
    import torch

    from stabilize.networks.deblurrer import Deblurrer

    torch.manual_seed(0)
    header = store.read_header(store.locate(None, "deblurrer"))
    with TemporaryDirectory() as folder:
        untrained = store.save(Path(folder), Deblurrer(), replace(header, provenance={}))
        return {
            "untrained": frozen_deblurrer.load_deblurrer(untrained),
            "classical": partial(classical, power=3, tolerance=0.06, eagerness=3),
            "classical, keeping the grain": partial(classical, power=2, tolerance=0.1, eagerness=10, least=0.9),
        }


def figures(clip: Filmed, motions: list, mixer: Mixer) -> list[float]:
    """Return the `COLUMNS` for one clip."""
    started = time.process_time()
    frames = list(deblurred(clip.frames(), motions, clip.layout, FPS, mixer))
    spent_s = time.process_time() - started
    restored = np.array([new is not old for new, old in zip(frames, clip.blurred, strict=True)])
    rim = clip.layout.width // 16
    truths = np.array(clip.truths)[:, rim:-rim, rim:-rim]
    old, new = (np.float32([one.planes[0][rim:-rim, rim:-rim] for one in run]) for run in (clip.blurred, frames))
    before, after = (-10 * np.log10(np.square(run - truths).mean((1, 2))) for run in (old, new))
    true_edges, old_edges, new_edges = (np.abs(np.diff(run)).mean((1, 2)) for run in (truths, old, new))
    flicker = np.diff(new_edges / true_edges).std() / np.diff(old_edges / true_edges).std()
    texture = np.array([cv2.blur(np.abs(cv2.Laplacian(truth, -1)), (rim // 2,) * 2) for truth in truths[restored]])
    plain = texture < np.percentile(texture, 10)
    new_grain, old_grain = (np.diff((run - truths)[restored])[plain[..., 1:]].std() for run in (new, old))
    gains = after - before
    return [
        gains[before < np.median(before)].mean(),
        gains.min(),
        flicker,
        new_grain / old_grain,
        1e3 * spent_s / restored.sum(),
    ]


def main() -> None:
    """Print a row for each mixer: the mean over the clips, and the worst frame of all."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+")
    parser.add_argument("--weights", nargs="+", default=[None])
    parser.add_argument("--width", type=int, default=640)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rivals", action="store_true")
    given = parser.parse_args()
    mixers = {name or "shipped": frozen_deblurrer.load_deblurrer(name) for name in given.weights}
    clips = [filmed(path, given.width, given.seed + number) for number, path in enumerate(given.clips)]
    measured = [(clip, list(guided.measure(clip, Options(), anchored=False))) for clip in clips]
    figures(*measured[0], frozen_deblurrer.load_deblurrer(given.weights[0]))  # loads the kernels
    print(f"| | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for name, mixer in (mixers | (rivals() if given.rivals else {})).items():
        rows = np.array([figures(clip, motions, mixer) for clip, motions in measured])
        cells = [rows[:, 0].mean(), rows[:, 1].min(), *rows[:, 2:].mean(0)]
        print(f"| {name} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
