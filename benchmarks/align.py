"""Accuracy, honesty and time of each way to align, on TUM-layout sequences with ground truth, on one core.

python benchmarks/align.py SEQUENCE... [--gaps 1 2 4 8] [--pairs 40] [--set start=identity,depth_term=false]...

Pairs are spread evenly over each sequence. A pair's time covers both pyramids and the verdict, but not decoding.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from stabilize.alignment.rgbd.pair import align_pyramids
from stabilize.alignment.rgbd.recording import Recording
from stabilize.alignment.rgbd.rigid import between
from stabilize.alignment.rgbd.sequence import Errors
from stabilize.alignment.rgbd.surface import pyramid
from stabilize.alignment.rgbd.tum import Transform
from stabilize.alignment.settings import WORKING_SIZE_PX, Settings
from stabilize.alignment.views import RgbdFrame

Case = tuple[RgbdFrame, RgbdFrame, Transform]


def cases(folder: Path, gaps: list[int], most: int) -> Iterator[tuple[int, Case]]:
    recording = Recording(folder)
    views, poses = [recording.view(i, WORKING_SIZE_PX) for i in range(len(recording))], recording.true_poses()
    for gap in gaps:
        count = max(len(views) - gap, 0)
        for first in np.linspace(0, count - 1, min(most, count)).round().astype(int):
            if poses[first] is not None and poses[first + gap] is not None:
                yield gap, (views[first], views[first + gap], between(poses[first], poses[first + gap]))


def measured(case: Case, settings: Settings) -> list[float]:
    first, second, truth = case
    started = time.process_time()
    found = align_pyramids(pyramid(first), pyramid(second), settings)
    converged, ms = found.converged, 1000 * (time.process_time() - started)
    errors = Errors.of(found.transform, truth, first)
    return [errors.translation_cm, errors.rotation_deg, errors.epe_cm or 0, errors.right, converged, ms]


def cells(rows: list[list[float]]) -> str:
    cm, deg, epe, right, converged, ms = np.array(rows, float).T
    accuracy = f"{np.median(cm):.2f} | {np.median(deg):.2f} | {epe.mean():.2f} | {np.median(epe):.2f}"
    honesty = f"{(converged > right).mean():.1%} | {converged @ right / max(right.sum(), 1):.1%}"
    return f"{len(rows)} | {accuracy} | {right.mean():.1%} | {honesty} | {ms.mean():.0f}"


def settings_of(text: str) -> Settings:
    fields = dict(part.split("=") for part in text.split(",") if part)
    return Settings(**{name: {"true": True, "false": False}.get(value, value) for name, value in fields.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sequences", nargs="+", type=Path)
    parser.add_argument("--gaps", nargs="+", type=int, default=[1, 2, 4, 8])
    parser.add_argument("--pairs", type=int, default=40, help="at most, for each sequence and gap")
    parser.add_argument("--set", action="append", help="settings to measure; repeatable")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    chosen = [case for folder in arguments.sequences for case in cases(folder, arguments.gaps, arguments.pairs)]
    print(
        "| settings | gap | pairs | median cm | median deg | mean EPE cm | median EPE cm | within 5 cm, 5 deg ", end=""
    )
    print("| wrong yet converged | right and converged | ms |\n|---|" + "--:|" * 10)
    for text in arguments.set or [""]:
        measured(chosen[0][1], settings_of(text))  # imports and weights are not timed
        results = [(gap, measured(case, settings_of(text))) for gap, case in chosen]
        for wanted in [*sorted({gap for gap, _ in results}), "all"]:
            rows = [row for gap, row in results if wanted in (gap, "all")]
            print(f"| {text or 'default'} | {wanted} | {cells(rows)} |", flush=True)
