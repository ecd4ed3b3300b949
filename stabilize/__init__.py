"""Steady, uncropped video. Names load on first use, so that importing the package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stabilize.errors import InputError, OptionError, OutputError, StabilizeError, TrainingError, WeightsError

if TYPE_CHECKING:
    from stabilize.arrays import stabilize_arrays
    from stabilize.batch import Outcome
    from stabilize.many import run_many
    from stabilize.metrics import Scores, score, score_arrays
    from stabilize.pipeline import Result, run

_HOMES = {
    "run": "pipeline",
    "Result": "pipeline",
    "run_many": "many",
    "Outcome": "batch",
    "stabilize_arrays": "arrays",
    "score": "metrics",
    "score_arrays": "metrics",
    "Scores": "metrics",
}

__all__ = [
    "InputError",
    "OptionError",
    "Outcome",
    "OutputError",
    "Result",
    "Scores",
    "StabilizeError",
    "TrainingError",
    "WeightsError",
    "run",
    "run_many",
    "score",
    "score_arrays",
    "stabilize_arrays",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
