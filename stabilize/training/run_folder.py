"""The folder that a run leaves: weights, a model card, a log and a checkpoint. It names no local path."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from torch import Tensor

from stabilize.core.files import whole_file
from stabilize.errors import OutputError, TrainingError
from stabilize.networks import store
from stabilize.training import report
from stabilize.training.learner import Learner
from stabilize.training.task import Config, Task

CHECKPOINT = "checkpoint"


@dataclass
class Position:
    """How far a run has come."""

    steps: int
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)


class RunFolder:
    """Reads and writes the files of one run. `recipe` is all that makes it differ from another."""

    def __init__(self, config: Config, task: Task, recipe: dict[str, Any]) -> None:
        self.config, self.task, self.folder = config, task, config.folder
        self.recipe = json.loads(json.dumps({"architecture": task.architecture, **task.settings, **recipe}))
        self.checkpoint = store.path_in(self.folder, CHECKPOINT)
        self.samples: Tensor | None = None

    def resume(self, learner: Learner) -> Position | None:
        """Restore this run's checkpoint if there is one. Refuse a folder that holds anything else."""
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
        for name in sorted(old.keys() | new.keys()):
            if old.get(name) != new.get(name):
                difference = f"{name} was {old.get(name)}, and is now {new.get(name)}"
                if isinstance(old.get(name), dict) or isinstance(new.get(name), dict):
                    difference = f"it differs in its {name}"
                raise TrainingError(f"{self.folder} holds a different run ({difference}); {way_out}")
        learner.restore(arrays)
        return Position(**header.provenance["position"])

    def save(self, learner: Learner, position: Position) -> None:
        """Write the checkpoint, then the averaged weights and the log."""
        state = {"recipe": self.recipe, "position": asdict(position)}
        header = store.Header(CHECKPOINT, self.task.architecture, self.task.settings, state)
        store.write(self.checkpoint, header, learner.arrays())
        (self.folder / f"{self.config.model}.onnx").unlink(missing_ok=True)  # of the run that --overwrite replaces
        self._publish(learner, position)
        if self.samples is not None:
            report.draw_samples(self.folder / "samples.png", self.samples)

    def finish(self, learner: Learner, position: Position) -> None:
        """Write what is derived from the final checkpoint."""
        self._publish(learner, position)
        if self.task.export is not None:
            self.task.export(self.folder)

    def _publish(self, learner: Learner, position: Position) -> None:
        outcome = {
            "steps": position.step,
            "finished": position.step == position.steps,
            "device": self.config.device.type,
        }
        provenance = {**self.recipe, **outcome, "validation": position.history[-1]["validation"]}
        header = store.Header(self.config.model, self.task.architecture, self.task.settings, provenance)
        store.save(self.folder, learner.average, header)
        self._write("README.md", report.model_card(header))
        self._write("log.jsonl", "".join(json.dumps(entry) + "\n" for entry in position.history))
        self._write("curves.svg", report.curves(position.history))

    def _write(self, name: str, text: str) -> None:
        with whole_file(self.folder / name, overwrite=True) as temporary:
            temporary.write_text(text, encoding="utf-8")
