"""The folder that a run leaves: weights, a model card, a log and a checkpoint. It names no local path."""

import json
import math
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from stabilize.core.files import check_replaceable, whole_file
from stabilize.errors import OutputError, TrainingError
from stabilize.networks import store
from stabilize.training import report
from stabilize.training.learner import Learner
from stabilize.training.scenes.photos import photos_in
from stabilize.training.task import Config, Task
from stabilize.video.images import images_in

CHECKPOINT = "checkpoint"
CARD, LOG, CURVES, SAMPLES = "README.md", "log.jsonl", "curves.svg", "samples.png"
LENGTH = {"steps", "minutes"}  # the part of a recipe that an extension may change
CURVES_GAP_S = 30  # the least between two drawings, each of which takes as long as some steps


@dataclass
class Position:
    """How far a run has come."""

    steps: int
    step: int = 0
    extended_at: int = 0  # the step at which `steps` was last changed
    seconds: float = 0.0  # since then
    history: list[dict[str, Any]] = field(default_factory=list)


class RunFolder:
    """Reads and writes the files of one run. `recipe` is all that makes it differ from another."""

    def __init__(self, config: Config, task: Task, recipe: dict[str, Any]) -> None:
        self.config, self.task, self.folder = config, task, config.folder
        self.recipe = json.loads(json.dumps({"architecture": task.architecture, **task.settings, **recipe}))
        self.checkpoint = store.path_in(self.folder, CHECKPOINT)
        self.samples: Tensor | None = None
        self._drawn_s = -math.inf

    def resume(self, learner: Learner) -> Position | None:
        """Restore this run's checkpoint if there is one. Refuse a folder that holds anything else."""
        check_replaceable(self._outputs(), self._inputs())
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OutputError(f"cannot create {self.folder}: {error.strerror}") from error
        way_out = "choose another -o, or replace it with --overwrite"
        if self.config.overwrite:
            return None
        if not self.checkpoint.exists():
            if any(not path.name.startswith(".") for path in self.folder.iterdir()):
                raise TrainingError(f"{self.folder} is not empty, and has no checkpoint to resume; {way_out}")
            return None
        header, arrays = store.read(self.checkpoint, CHECKPOINT)
        old, new = header.provenance["recipe"], self.recipe
        position = Position(**header.provenance["position"])
        changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        if changed and changed <= LENGTH and (self.config.steps or 0) > position.step:
            position = replace(position, steps=new["steps"], extended_at=position.step, seconds=0.0)
        elif changed:
            name = min(changed - LENGTH or changed)
            difference = f"{name} was {old.get(name)}, and is now {new.get(name)}"
            if isinstance(old.get(name), dict) or isinstance(new.get(name), dict):
                difference = f"it differs in its {name}"
            if name in LENGTH:
                way_out = f"give --steps above {position.step} to go on, {way_out}"
            raise TrainingError(f"{self.folder} holds a different run ({difference}); {way_out}")
        learner.restore(arrays)
        return position

    def save(self, learner: Learner, position: Position) -> None:
        """Write the checkpoint, then the averaged weights and the log."""
        state = {"recipe": self.recipe, "position": asdict(position)}
        header = store.Header(CHECKPOINT, self.task.architecture, self.task.settings, state)
        store.write(self.checkpoint, header, learner.arrays())
        self._publish(learner, position)
        if self.samples is not None:
            report.draw_samples(self.folder / SAMPLES, self.samples)
        if position.step < position.steps and time.monotonic() - self._drawn_s > CURVES_GAP_S:
            report.draw_curves(self.folder / CURVES, position.history)
            self._drawn_s = time.monotonic()

    def finish(self, learner: Learner, position: Position) -> None:
        """Write what is derived from the final checkpoint."""
        self._publish(learner, position)
        report.draw_curves(self.folder / CURVES, position.history)
        if self.task.export is not None:
            self.task.export(self.folder)

    def _outputs(self) -> list[Path]:
        weights = store.path_in(self.folder, self.config.model)
        graphs = [weights.with_suffix(".onnx")] if self.task.export else []
        return [self.checkpoint, weights, *graphs, *(self.folder / name for name in (CARD, LOG, CURVES, SAMPLES))]

    def _inputs(self) -> list[Path]:
        """Return the files read that could bear the name of one of the run's own."""
        config = self.config
        backbones = [Path(name).expanduser() for name in (config.backbone, config.video_backbone) if name]
        frames = images_in(config.stable) if config.stable and config.stable.is_dir() else []
        return [*self.task.inputs, *backbones, *photos_in(config.photos), *frames]

    def _publish(self, learner: Learner, position: Position) -> None:
        outcome = {
            "steps": position.step,
            "finished": position.step == position.steps,
            "device": self.config.device.type,
        } | ({"extended_at": position.extended_at} if position.extended_at else {})
        provenance = {**self.recipe, **outcome, "validation": position.history[-1]["validation"]}
        header = store.Header(self.config.model, self.task.architecture, self.task.settings, provenance)
        store.save(self.folder, learner.average, header)
        self._write(CARD, report.model_card(header))
        self._write(LOG, "".join(json.dumps(entry) + "\n" for entry in position.history))

    def _write(self, name: str, text: str) -> None:
        with whole_file(self.folder / name, overwrite=True) as temporary:
            temporary.write_text(text, encoding="utf-8")
