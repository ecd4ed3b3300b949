"""Time a step of each of the stabilizer's stages at its CPU defaults, on generated scenes and one core.

    python benchmarks/training.py [--backbone REF]

It reads the processor's time, so other work on the machine matters little.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch

from stabilize.training.learner import Learner
from stabilize.training.stabilizer import stages
from stabilize.training.task import Config

TIMED_STEPS = 4


def row(config: Config) -> str:
    task = stages.task(config)
    learner = Learner(task, config.device, rate=task.rate, batch=task.batch, seed=0)
    learner.step(1, 0.0)  # pays for start-up
    started = time.process_time()
    for step in range(TIMED_STEPS):
        learner.step(step + 2, 0.0)
    seconds = (time.process_time() - started) / TIMED_STEPS
    return f"| `{config.arch}` {config.stage} | {seconds:.2f} | {seconds * task.steps / 60:.0f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backbone")
    backbone = parser.parse_args().backbone
    torch.set_num_threads(1)
    print("| stage | seconds a step | minutes for the default steps |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as runs:
        for arch in stages.RECIPES:
            for stage in (1, 2, 3):
                print(row(Config(arch=arch, stage=stage, backbone=backbone, output=Path(runs))), flush=True)
