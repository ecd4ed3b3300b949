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
from stabilize.networks import hub
from stabilize.training import downloads, processes
from stabilize.training.learner import Learner, rate_share
from stabilize.training.run_folder import Position, RunFolder
from stabilize.training.task import Config, Task, quiet

GPU_STEPS_A_CHECK = 20  # reading a loss makes the host wait for the device
CHECKPOINTS = 10
MAX_CHECKPOINT_GAP_S = 180
VALIDATION_SEED = 0


def train(make_task: Callable[[Config], Task], config: Config) -> Path:
    """Train, or go on from where the same command stopped, and return the folder that holds the weights."""
    if processes.rank() > 0:
        config = replace(config, progress=silent, say=quiet)
    if config.init and hub.is_reference(config.init):
        downloads.announce(config.init, f"{config.model}.safetensors", config.say)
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
    for line in (*task.notes, _plan(position, config, batch)):
        config.say(line)
    if not position.step:
        _validate(learner, position, run, {})

    while position.step < position.steps:
        losses = _advance(learner, position, config, steps)
        _validate(learner, position, run, losses)
        if processes.rank() == 0:
            run.save(learner, position)
        config.say(_summary(position))
    if processes.rank() == 0:
        run.finish(learner, position)
    return config.folder


def _plan(position: Position, config: Config, batch: int) -> str:
    """Return what is about to be done, in one line."""
    folder, step, steps = config.folder, position.step, position.steps
    if step == steps:
        return f"{folder} has already finished this run; --steps above {steps} extends it, --overwrite trains it again"
    if not step:
        plan = f"training {folder} for {steps} steps"
    elif step == position.extended_at:
        plan = f"extending {folder} from step {step} to {steps}"
    else:
        plan = f"resuming {folder} at step {step} of {steps}"
    limit = "" if config.minutes is None else f", or as many as fit into {config.minutes:g} minutes"
    return f"{plan}{limit}, in batches of {batch * processes.count()}, on {config.device.type}"


def _advance(learner: Learner, position: Position, config: Config, most: int) -> dict[str, float]:
    """Train until a checkpoint is due, and return the mean losses on the way."""
    first = replace(position)
    started = time.monotonic()
    totals: dict[str, float] = {}
    while True:
        count = min(GPU_STEPS_A_CHECK if config.device.type == "cuda" else 1, position.steps - position.step)
        numbers = range(position.step + 1, position.step + count + 1)
        terms = [learner.step(step, rate_share(step, position.steps, position.extended_at)) for step in numbers]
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
        warm = position.step > position.extended_at + count  # the first steps pay for start-up
        if config.minutes is not None and warm:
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
    left_s = position.seconds * (position.steps - position.step) / (position.step - position.extended_at)
    minutes, seconds = divmod(round(left_s), 60)
    return f"step {position.step}/{position.steps}: {losses}; held out: {scores}; {minutes}:{seconds:02} left"
