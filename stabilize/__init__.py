"""Steady, uncropped video. Names load on first use, so that importing the package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stabilize.errors import InputError, OptionError, OutputError, StabilizeError, TrainingError, WeightsError

if TYPE_CHECKING:
    from stabilize.many import run_many
    from stabilize.metrics import Scores, score
    from stabilize.pipeline import Result, run

_HOMES = {
    "run": "pipeline",
    "Result": "pipeline",
    "run_many": "many",
    "score": "metrics",
    "Scores": "metrics",
    "align": "alignment",
}

__all__ = [
    "InputError",
    "OptionError",
    "OutputError",
    "Result",
    "Scores",
    "StabilizeError",
    "TrainingError",
    "WeightsError",
    "run",
    "run_many",
    "score",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
