"""The learned modules on held-out generated scenes, and the speed of batches: the tables of docs/align.md.

python benchmarks/align_learned.py ablation WEIGHTS... [--pairs 1024] [--device cuda]
python benchmarks/align_learned.py throughput [WEIGHTS] [--pairs 256] [--device cuda]
"""

import argparse
import time
from pathlib import Path

import torch

from stabilize.alignment.api import align
from stabilize.alignment.learned.modules import ARCHITECTURE, Aligner
from stabilize.alignment.learned.unrolled import unroll
from stabilize.alignment.rgbd.rigid import end_point_error
from stabilize.networks import store
from stabilize.training.aligner.pairs import Pairs, generated
from stabilize.training.aligner.task import AS_PUBLISHED
from stabilize.training.scenes.photos import load_photos
from stabilize.training.scenes.rgbd_world import PHOTO_PX

SEED = 77  # of scenes and textures that neither training nor its validation uses
BATCH = 128


def scenes(count: int, batch: int, object_share: float, device: torch.device) -> list[Pairs]:
    photos, generator = load_photos(side=PHOTO_PX, seed=SEED).to(device), torch.Generator(device).manual_seed(SEED)
    return [generated(batch, generator, photos, object_share=object_share) for _ in range(count // batch)]


def ablation(weights: list[Path], count: int, device: torch.device) -> None:
    tasks = [scenes(count, min(count, BATCH), share, device) for share in (0.0, 1.0)]
    print("| modules | parameters | camera, mean / median 3D EPE (cm) | object |\n|---|--:|--:|--:|")
    for path in [None, *weights]:
        network = store.load(path, "aligner", {ARCHITECTURE: Aligner}).to(device) if path else Aligner("none")
        cells = ["+".join(network.letters) or "none", sum(each.numel() for each in network.parameters())]
        cells[0] += ", unshared" * (len(network.estimators) > 1)
        for batches in tasks:
            errors = []
            for first, second, truth in batches:
                found = unroll(first, second, AS_PUBLISHED, network).transforms[-1]
                errors.append(100 * end_point_error(found, truth, first.depth, first.camera))
            cells.append(f"{torch.cat(errors).mean():.2f} / {torch.cat(errors).median():.2f}")
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def throughput(weights: list[Path], count: int, device: torch.device) -> None:
    first, second, _ = scenes(count, count, 0.0, device)[0]
    learned = {"method": "learned", "weights": str(weights[0]) if weights else None}
    for name, settings in {"robust": {}, "learned": learned}.items():
        seconds = []
        for _ in range(5):
            started = time.perf_counter()
            align(*first[:2], *second[:2], first.camera, start="identity", **settings).transform.cpu()
            seconds.append(time.perf_counter() - started)
        print(f"{name}: {count / sorted(seconds)[2]:.0f} pairs a second, in batches of {count}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["ablation", "throughput"])
    parser.add_argument("weights", nargs="*", type=Path)
    parser.add_argument("--pairs", type=int, default=256)
    parser.add_argument("--device", type=torch.device, default="cpu")
    arguments = parser.parse_args()
    table = ablation if arguments.table == "ablation" else throughput
    with torch.no_grad():
        table(arguments.weights, arguments.pairs, arguments.device)
