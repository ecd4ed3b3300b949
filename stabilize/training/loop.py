"""The one training loop, behind `stabilize train`: it learns a task and keeps a run folder."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from stabilize.core.progress import silent
from stabilize.errors import TrainingError
from stabilize.training import processes
from stabilize.training.learner import Learner
from stabilize.training.run_folder import Position, RunFolder
from stabilize.training.task import Config, Task

GPU_STEPS_A_CHECK = 20  # reading a loss makes the host wait for the device
CHECKPOINTS = 10
MAX_CHECKPOINT_GAP_S = 180
VALIDATION_SEED = 0


def train(
    make_task: Callable[[Config], Task], config: Config, *, say: Callable[[str], object] = lambda line: None
) -> Path:
    """Train, or go on from where the same command stopped, and return the folder that holds the weights."""
    if processes.rank() > 0:
        config, say = replace(config, progress=silent), lambda line: None
    torch.manual_seed(config.seed)
    task = make_task(config)
    steps, batch, rate = config.steps or task.steps, config.batch or task.batch, config.rate or task.rate
    recipe = {"steps": steps, "minutes": config.minutes, "batch": batch, "rate": rate, "seed": config.seed}
    run = RunFolder(config, task, {**task.provenance, **config.settings, **recipe, "processes": processes.count()})
    learner = Learner(task, config.device, rate=rate, batch=batch, seed=config.seed)
    position = run.resume(learner) or Position(steps=steps)
    if not processes.agree(json.dumps([run.recipe, position.step]), config.device):
        shared = f"give every machine the same data and the same {config.output}/, shared or copied"
        raise TrainingError(f"the processes differ in their options, data, starting weights or checkpoint; {shared}")
    for note in task.notes:
        say(note)
    if position.step == position.steps:
        say(f"{config.folder} has already finished this run; --overwrite trains it again")
    elif position.step:
        say(f"resuming {config.folder} at step {position.step} of {position.steps}")
    else:
        _validate(learner, position, run, {})

    while position.step < position.steps:
        losses = _advance(learner, position, config, steps)
        _validate(learner, position, run, losses)
        if processes.rank() == 0:
            run.save(learner, position)
        say(_summary(position))
    if processes.rank() == 0:
        run.finish(learner, position)
    return config.folder


def _advance(learner: Learner, position: Position, config: Config, most: int) -> dict[str, float]:
    """Train until a checkpoint is due, and return the mean losses on the way."""
    first = replace(position)
    started = time.monotonic()
    totals: dict[str, float] = {}
    while True:
        count = min(GPU_STEPS_A_CHECK if config.device.type == "cuda" else 1, position.steps - position.step)
        terms = [learner.step(position.step + n + 1, position.steps) for n in range(count)]
        sums = torch.stack([torch.stack(list(term.values())) for term in terms]).sum(0)
        # The clock is averaged too, so that all processes take the same decisions.
        shared = torch.cat([sums, sums.new_tensor([time.monotonic() - started])])
        processes.average([shared])
        *values, elapsed_s = shared.tolist()
        position.step += count
        if not (all(map(math.isfinite, values)) and learner.is_finite()):
            kept = f"the checkpoint of step {first.step} is kept" if first.step else "no checkpoint was due yet"
            raise TrainingError(f"the loss is not finite at step {position.step}; {kept}; try a lower --rate")
        totals = {name: totals.get(name, 0) + value for name, value in zip(terms[0], values, strict=True)}
        position.seconds = first.seconds + elapsed_s
        taken = position.step - first.step
        if config.minutes is not None and position.step > count:  # the first steps pay for start-up
            affordable = int((60 * config.minutes - position.seconds) * taken / elapsed_s)
            position.steps = min(most, position.step + max(0, affordable))
        config.progress("training", position.step, position.steps)
        if position.step == position.steps or taken >= position.steps / CHECKPOINTS or elapsed_s > MAX_CHECKPOINT_GAP_S:
            return {name: total / taken for name, total in totals.items()}


def _validate(learner: Learner, position: Position, run: RunFolder, losses: dict[str, float]) -> None:
    """Add an entry to the history, with the averaged network's scores on held-out data."""
    scores = {}
    if processes.rank() == 0:
        started = time.monotonic()
        torch.manual_seed(VALIDATION_SEED)
        with torch.no_grad():
            validation = learner.task.validate(learner.average)
        scores, run.samples = {name: float(value) for name, value in validation.scores.items()}, validation.samples
    spent = torch.tensor([time.monotonic() - started if processes.rank() == 0 else 0.0], device=learner.device)
    processes.average([spent])
    position.seconds += spent.item() * processes.count()
    position.history.append({"step": position.step, "losses": losses, "validation": scores})


def _summary(position: Position) -> str:
    entry = position.history[-1]
    losses, scores = (
        ", ".join(f"{name} {value:.4g}" for name, value in entry[part].items()) for part in ("losses", "validation")
    )
    minutes, seconds = divmod(round(position.seconds * (position.steps / position.step - 1)), 60)
    return f"step {position.step}/{position.steps}: {losses}; held out: {scores}; {minutes}:{seconds:02} left"
