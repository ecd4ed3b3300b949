"""Steady, uncropped video. Names load on first use, so that importing the package costs nothing."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from stabilize.errors import InputError, OptionError, OutputError, StabilizeError, TrainingError, WeightsError

if TYPE_CHECKING:
    from stabilize.alignment.api import align
    from stabilize.alignment.images import align_images
    from stabilize.alignment.result import Alignment
    from stabilize.alignment.rgbd.sequence import align_sequence
    from stabilize.api.arrays import stabilize_arrays
    from stabilize.api.batches import run_many
    from stabilize.api.jobs import Outcome
    from stabilize.api.pairs import make_pairs
    from stabilize.api.report import Shot, Trouble
    from stabilize.api.run import Result, run
    from stabilize.api.steps import ClipPlan, measure, measure_arrays, plan, render_arrays, render_clip
    from stabilize.api.synthesis import synthesize
    from stabilize.metrics import Scores, score, score_arrays
    from stabilize.motion.analysis import Analysis
    from stabilize.pages.compare import compare

__version__ = "0.1.0"

# ONNX Runtime and the Hub's client read these as they are imported, and otherwise report to their makers.
# Every path to them passes through here, in a cluster's workers too.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

_HOMES = {
    "run": "api.run",
    "Result": "api.run",
    "Shot": "api.report",
    "Trouble": "api.report",
    "run_many": "api.batches",
    "Outcome": "api.jobs",
    "stabilize_arrays": "api.arrays",
    "ClipPlan": "api.steps",
    "measure": "api.steps",
    "measure_arrays": "api.steps",
    "plan": "api.steps",
    "render_arrays": "api.steps",
    "render_clip": "api.steps",
    "Analysis": "motion.analysis",
    "score": "metrics",
    "score_arrays": "metrics",
    "Scores": "metrics",
    "compare": "pages.compare",
    "align": "alignment.api",
    "align_images": "alignment.images",
    "align_sequence": "alignment.rgbd.sequence",
    "Alignment": "alignment.result",
    "make_pairs": "api.pairs",
    "synthesize": "api.synthesis",
}

__all__ = [
    "Alignment",
    "Analysis",
    "ClipPlan",
    "InputError",
    "OptionError",
    "Outcome",
    "OutputError",
    "Result",
    "Scores",
    "Shot",
    "StabilizeError",
    "TrainingError",
    "Trouble",
    "WeightsError",
    "align",
    "align_images",
    "align_sequence",
    "compare",
    "make_pairs",
    "measure",
    "measure_arrays",
    "plan",
    "render_arrays",
    "render_clip",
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
