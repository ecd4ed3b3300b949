"""What an alignment returns."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from stabilize.alignment.verdict import CONVERGED

RIGID_CONVENTION = (
    "4x4, in metres; takes points from the first camera to the second: p2 = T p1; x right, y down, z forward"
)
PLANAR_CONVENTION = "3x3; takes pixels of the first image to the second: (x2, y2, 1) ~ T (x1, y1, 1); x right, y down"


class Alignment:
    """A transform and how far to believe it. For a batch of tensors each field has an entry a pair.

    The verdict is worked out when first asked for, so that a training loop does not wait for it.
    """

    def __init__(self, transform: Any, judge: Callable[[], tuple[Any, Any]], weights: Any = None) -> None:
        self.transform = transform
        self.weights = weights  # each pixel's, at the working size, from the methods that run in torch
        self._judge = judge

    @cached_property
    def _verdict(self) -> tuple[Any, Any]:
        return self._judge()

    @property
    def confidence(self) -> Any:
        """From 0 to 1."""
        return self._verdict[0]

    @property
    def converged(self) -> Any:
        """Whether the confidence is at least a half."""
        return self.confidence >= CONVERGED

    @property
    def doubt(self) -> Any:
        """Why it has not converged, or None."""
        return self._verdict[1]

    @property
    def convention(self) -> str:
        """What the transform means."""
        return RIGID_CONVENTION if self.transform.shape[-1] == 4 else PLANAR_CONVENTION

    def to_dict(self) -> dict[str, Any]:
        """Return one pair's result as JSON's types."""
        return {
            "transform": self.transform.tolist(),
            "converged": bool(self.converged),
            "confidence": round(float(self.confidence), 4),
            "doubt": self.doubt,
        }

    def __getstate__(self) -> dict[str, Any]:
        return {"transform": self.transform, "weights": self.weights, "_verdict": self._verdict}

    def __repr__(self) -> str:
        return f"Alignment(transform={self.transform!r}, converged={self.converged}, confidence={self.confidence})"
