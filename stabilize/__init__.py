"""Steady, uncropped video. Names load on first use, so that importing the package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stabilize.errors import InputError, OptionError, OutputError, StabilizeError, TrainingError, WeightsError

if TYPE_CHECKING:
    from stabilize.alignment.api import align
    from stabilize.alignment.images import align_images
    from stabilize.alignment.result import Alignment
    from stabilize.alignment.sequence import align_sequence
    from stabilize.arrays import stabilize_arrays
    from stabilize.batch import Outcome
    from stabilize.many import run_many
    from stabilize.metrics import Scores, score, score_arrays
    from stabilize.pages.compare import compare
    from stabilize.pipeline import Result, run
    from stabilize.synthetic import synthesize
    from stabilize.twins import make_pairs

_HOMES = {
    "run": "pipeline",
    "Result": "pipeline",
    "run_many": "many",
    "Outcome": "batch",
    "stabilize_arrays": "arrays",
    "score": "metrics",
    "score_arrays": "metrics",
    "Scores": "metrics",
    "compare": "pages.compare",
    "align": "alignment.api",
    "align_images": "alignment.images",
    "align_sequence": "alignment.sequence",
    "Alignment": "alignment.result",
    "make_pairs": "twins",
    "synthesize": "synthetic",
}

__all__ = [
    "Alignment",
    "InputError",
    "OptionError",
    "Outcome",
    "OutputError",
    "Result",
    "Scores",
    "StabilizeError",
    "TrainingError",
    "WeightsError",
    "align",
    "align_images",
    "align_sequence",
    "compare",
    "make_pairs",
    "run",
    "run_many",
    "score",
    "score_arrays",
    "stabilize_arrays",
    "synthesize",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
